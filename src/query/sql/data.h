// What the tables of one query read. The source is read once the query is planned, for the columns that it names.
// Whatever takes time to work out waits for the first row that asks.
#pragma once

#include "analysis/dominators.h"
#include "query/sql/sql.h"

/** What a table or a column needs: these, and graph_parts. */
enum sql_need {
	// From the source.
	NEED_HEAP = 1 << 16,
	NEED_LAYOUTS = 1 << 17, // a heap that is not bare
	NEED_STACKS = 1 << 18,
	NEED_TIMELINE = 1 << 19,
	// Worked out, or warned of.
	NEED_LIVE = 1 << 20,
	NEED_DOMINATORS = 1 << 21,
	NEED_TYPE_COUNTS = 1 << 22,
	NEED_TYPE_RETAINED = 1 << 23,
	NEED_GENERATIONS = 1 << 24,
	NEED_LENGTHS = 1 << 25,
	NEED_DEAD = 1 << 26,
};

#define KEY_NONE UINT32_MAX

/** Items grouped by key: key k has items[start[k]] up to items[start[k + 1]], rising. Zeroed, it is not built yet. */
struct sql_index {
	uint32_t *start, *items;
	uint32_t key_count;
};

enum sql_index_name {
	OBJECTS_BY_TYPE_RANK,
	OBJECTS_BY_DOMINATOR,
	OBJECTS_BY_STACK,
	EDGES_BY_TARGET,
	ROOTS_BY_OBJECT,
	SITES_BY_STACK,
	SQL_INDEX_COUNT,
};

struct type_totals {
	uint64_t count, bytes, dead_count, dead_bytes;
	struct retained_union retained;
};

/** The caller sets the first three. */
struct sql_data {
	struct sql_source *source;
	struct answer *answer; // for warnings
	bool show_values;

	unsigned planned, ready; // needs
	struct error *failure;   // that ended the query from within SQLite
	struct buffer text;      // for the cell at hand

	const struct subject *subject;
	const struct snapshot *snapshot;
	uint32_t *types_by_name, *type_rank; // each is the other's inverse
	struct type_totals *type_totals;     // by type
	uint64_t *live;
	struct dominator_tree tree;
	uint32_t *position, *dominator; // by node: in `tree`, or 0 if dead; a node, or NODE_NONE

	struct allocations allocations;
	struct profile *stacks;  // of the allocations, with those of the snapshot's origins added
	uint32_t *origin_stacks; // by origin: one of `stacks`
	uint64_t *whole_stacks;  // those that allocated something, and are not just the outer part of another
	unsigned accounts_read;  // a bit for each account whose numbers the query saw
	bool hid_a_value, cut_a_string, cut_an_array;
	struct timeline timeline;

	struct sql_index indexes[SQL_INDEX_COUNT];
	uint32_t *sampled_referrers; // with EDGES_BY_TARGET: see sql_data_referrer()
};

void sql_data_deinit(struct sql_data *data);

/** Reads what is `planned` from the source, and opens the answer with a line that names the process. */
MUST_USE struct error *sql_data_load(struct sql_data *data);

/** Works out those of @needs that are not `ready`. */
MUST_USE struct error *sql_data_prepare(struct sql_data *data, unsigned needs);

/** After the last row: warns of what is doubtful in the cells that were read. */
void sql_data_qualify(struct sql_data *data);

/** Builds data->indexes[@name] unless that is done. */
MUST_USE struct error *sql_data_index(struct sql_data *data, enum sql_index_name name);

/** The node that @edge starts from. Needs EDGES_BY_TARGET. */
uint32_t sql_data_referrer(const struct sql_data *data, uint32_t edge);

/** Which of the snapshot's origins is that of @node, or KEY_NONE. */
uint32_t sql_data_origin_of(const struct sql_data *data, uint32_t node);
