#include "query/memory.h"

// Details below this share of the whole are in the JSON only, and so are empty rows.
#define NOTABLE_SHARE (WHOLE_SHARE / 100)

struct report {
	const struct memory_map *map;
	struct ledger ledger;
	size_t top;
	struct answer *answer;
};

/** Something to sort by size. */
struct ranked {
	uint64_t bytes;
	uint32_t index;
};
DEFINE_VEC(ranked_vec, struct ranked);

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;
	return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->index, b->index);
}

static void report_deinit(struct report *report)
{
	ledger_deinit(&report->ledger);
}

static struct error *add_rows(struct report *report, const struct ledger_page_vec *pages)
{
	static const struct column columns[] = {
		{ "name", "What", COLUMN_TEXT },
		{ "resident", "Resident", COLUMN_BYTES },
		{ NULL, "Share", COLUMN_SHARE },
	};
	const uint64_t *rows = report->ledger.rows;
	struct table *all = NULL, *shown = NULL;
	bool is_over_time = pages->count > 1;
	if (is_over_time)
		TRY(query_ledger_pages(pages, report->answer));
	else
		answer_blank_line(report->answer);
	TRY(answer_add_table(report->answer,
			     &(struct table_layout){ .key = "rows", TABLE_COLUMNS(columns), .not_in_text = true },
			     LEDGER_ROW_COUNT, 0, &all));
	TRY(answer_add_table(
		report->answer,
		&(struct table_layout){ TABLE_COLUMNS(columns), .not_in_text = is_over_time, .not_in_csv = true },
		LEDGER_ROW_COUNT, 0, &shown));
	shown->row_count = 0;
	for (size_t row = 0; row < LEDGER_ROW_COUNT; row++) {
		TABLE_SET_ROW(all, row, { .text = ledger_row_names[row] }, { rows[row] },
			      { column_share(rows[row], report->map->resident) });
		if (rows[row] || row == LEDGER_UNEXPLAINED)
			memcpy(table_row(shown, shown->row_count++), table_row(all, row),
			       ARRAY_LENGTH(columns) * sizeof(union cell));
	}
	return NULL;
}

static void describe_gc_limit(struct report *report, uint64_t committed)
{
	static const char *const sources[GC_LIMIT_SOURCE_COUNT] = { NULL, "environment", "runtimeconfig", "container" };
	static const char *const reasons[GC_LIMIT_SOURCE_COUNT] = { "", "the environment", "runtimeconfig.json",
								    "the container's limit" };
	const struct gc_limit *limit = &report->map->gc_limit;
	answer_set(report->answer, "gc_committed", json_integer(committed));
	answer_set(report->answer, "gc_hard_limit", limit->bytes ? json_integer(limit->bytes) : json_null());
	answer_set(report->answer, "gc_hard_limit_source", json_text(sources[limit->source]));
	answer_say(report->answer, STYLE_STRONG, "The GC heap has %s committed", text_bytes(committed).text);
	if (limit->bytes)
		answer_line(report->answer, STYLE_PLAIN, ". Its hard limit, from %s, is %s.", reasons[limit->source],
			    text_bytes(limit->bytes).text);
	else
		answer_line(report->answer, STYLE_PLAIN, ", and no hard limit.");
}

static struct error *add_generations(struct report *report)
{
	static const struct column columns[] = {
		{ "name", "Generation", COLUMN_TEXT }, { "live", "Live", COLUMN_BYTES },
		{ "dead", "Dead", COLUMN_BYTES },      { "free", "Free", COLUMN_BYTES },
		{ "unused", "Unused", COLUMN_BYTES },  { "committed", "Committed", COLUMN_BYTES },
	};
	const struct ledger *ledger = &report->ledger;
	uint64_t committed = 0;
	for (size_t i = 0; i < GENERATION_COUNT; i++)
		committed += ledger->generations[i].committed;
	answer_blank_line(report->answer);
	describe_gc_limit(report, committed);
	answer_set(report->answer, "objects_not_resident", json_integer(ledger->absent_objects));
	if (column_share(ledger->absent_objects, report->map->resident) >= NOTABLE_SHARE)
		answer_line(report->answer, STYLE_PLAIN,
			    "%s of its objects are not resident: never written, or swapped out.",
			    text_bytes(ledger->absent_objects).text);
	struct table *table = NULL;
	TRY(answer_add_table(report->answer, &(struct table_layout){ .key = "generations", TABLE_COLUMNS(columns) },
			     GENERATION_COUNT, 0, &table));
	table->row_count = 0;
	for (enum generation i = 0; i < GENERATION_COUNT; i++) {
		const uint64_t *rows = ledger->generations[i].rows;
		if (ledger->generations[i].committed)
			TABLE_SET_ROW(table, table->row_count++,
				      { .text = i == GENERATION_UNKNOWN ? "empty regions" : generation_name(i) },
				      { rows[LEDGER_GC_LIVE] }, { rows[LEDGER_GC_DEAD] }, { rows[LEDGER_GC_FREE] },
				      { rows[LEDGER_GC_UNUSED] }, { ledger->generations[i].committed });
	}
	return NULL;
}

static struct error *add_arenas(struct report *report)
{
	static const struct column columns[] = {
		{ "name", "Arena", COLUMN_TEXT },       { "address", NULL, COLUMN_ADDRESS },
		{ "in_use", "In use", COLUMN_BYTES },   { "free", "Free", COLUMN_BYTES },
		{ "size", "Size", COLUMN_BYTES },       { "free_chunks", NULL, COLUMN_COUNT },
		{ "threads", "Threads", COLUMN_COUNT },
	};
	const struct ledger *ledger = &report->ledger;
	struct answer *answer = report->answer;
	AUTO(ranked_vec_deinit) struct ranked_vec order = { 0 };
	for (uint32_t i = 0; i < report->map->arenas.count; i++)
		ranked_vec_push(&order, (struct ranked){ ledger->arenas[i].in_use + ledger->arenas[i].free, i });
	ranked_vec_sort(&order, compare_ranked);
	answer_set(answer, "malloc_mapped", json_integer(ledger->malloc_mapped));
	if (order.count) {
		answer_blank_line(answer);
		answer_say(answer, STYLE_STRONG, "malloc has %zu arena%s", order.count, text_plural(order.count));
		answer_line(answer, STYLE_PLAIN, ", and %s in large blocks outside them.",
			    text_bytes(ledger->malloc_mapped).text);
	}
	struct table *table = NULL;
	TRY(answer_add_table(
		answer, &(struct table_layout){ .key = "arenas", TABLE_COLUMNS(columns), .not_in_text = !order.count },
		order.count, report->top, &table));
	for (size_t row = 0; row < table->row_count && row < order.count; row++) {
		uint32_t i = order.items[row].index;
		const struct malloc_arena *arena = &report->map->arenas.items[i];
		TABLE_SET_ROW(table, row, { .text = i ? string_pool_format(&answer->strings, "arena %u", i) : "main" },
			      { arena->address }, { ledger->arenas[i].in_use }, { ledger->arenas[i].free },
			      { arena->size }, { arena->free_chunks }, { arena->threads });
	}
	return NULL;
}

/** Files by name, and what is unexplained by address. Each is ranked as its first region. */
static void rank_mappings(const struct memory_map *map, struct ranked_vec *order)
{
	AUTO(map_deinit) struct map by_path = { 0 };
	for (uint32_t i = 0; i < map->regions.count; i++) {
		const struct memory_region *region = &map->regions.items[i];
		enum ledger_row row = ledger_row_of(region->use);
		if (!region->resident || row < LEDGER_ASSEMBLIES || row == LEDGER_AGENT)
			continue;
		uint32_t *place = map_entry(&by_path, (uintptr_t)region->path * LEDGER_ROW_COUNT + row);
		if (*place == MAP_ABSENT || !*region->path) {
			*place = (uint32_t)order->count;
			ranked_vec_push(order, (struct ranked){ 0, i });
		}
		order->items[*place].bytes += region->resident;
	}
	ranked_vec_sort(order, compare_ranked);
}

static struct error *add_mappings(struct report *report)
{
	static const struct column columns[] = {
		{ "name", "Mapping", COLUMN_TEXT },
		{ "row", NULL, COLUMN_TEXT },
		{ "address", NULL, COLUMN_ADDRESS },
		{ "resident", "Resident", COLUMN_BYTES },
	};
	struct answer *answer = report->answer;
	AUTO(ranked_vec_deinit) struct ranked_vec order = { 0 };
	rank_mappings(report->map, &order);
	size_t notable = 0;
	VEC_FOR_EACH (mapping, &order)
		notable += column_share(mapping->bytes, report->map->resident) >= NOTABLE_SHARE;
	if (notable) {
		answer_blank_line(answer);
		answer_line(answer, STYLE_STRONG, "The largest files and unexplained mappings");
	}
	struct table *tables[2];
	TRY(answer_add_table(answer,
			     &(struct table_layout){ .key = "mappings", TABLE_COLUMNS(columns), .not_in_text = true },
			     order.count, report->top, &tables[0]));
	TRY(answer_add_table(answer, &(struct table_layout){ TABLE_COLUMNS(columns), .not_in_text = !notable }, notable,
			     report->top, &tables[1]));
	for (size_t row = 0; row < tables[0]->row_count && row < order.count; row++) {
		const struct memory_region *region = &report->map->regions.items[order.items[row].index];
		const char *name = *region->path ? answer_keep(answer, region->path)
						 : string_pool_format(&answer->strings, "anonymous memory at %s",
								      text_address(region->start).text);
		for (size_t i = 0; i < ARRAY_LENGTH(tables) && row < tables[i]->row_count; i++)
			TABLE_SET_ROW(tables[i], row, { .text = name },
				      { .text = ledger_row_names[ledger_row_of(region->use)] }, { region->start },
				      { order.items[row].bytes });
	}
	return NULL;
}

/** Looks into the largest of the rows that a program's own code fills. */
static void suggest(const struct subject *subject, const uint64_t *rows, struct answer *answer)
{
	uint64_t native = rows[LEDGER_MALLOC_IN_USE] + rows[LEDGER_UNEXPLAINED];
	uint64_t most = MAX(MAX(rows[LEDGER_GC_LIVE], rows[LEDGER_GC_DEAD]), rows[LEDGER_STACKS]);
	if (native > most && subject->is_live)
		subject_suggest(subject, answer, "attach", "--duration", "30s", NULL);
	else if (most == rows[LEDGER_STACKS])
		subject_suggest(subject, answer, "threads", NULL, NULL);
	else
		subject_suggest(subject, answer, "heap", most == rows[LEDGER_GC_LIVE] ? NULL : "--dead", NULL);
}

static struct error *explain_absence(const struct subject *subject, struct answer *answer)
{
	static const struct column columns[] = { { "name", NULL, COLUMN_TEXT }, { "resident", NULL, COLUMN_BYTES } };
	const struct snapshot *snapshot = subject->snapshot;
	if (snapshot->mode == SNAPSHOT_CORE || snapshot->mode == SNAPSHOT_DUMP)
		answer_warn(answer, "a core has no residency: it does not say which pages were in memory");
	else if (snapshot->bare)
		answer_warn(answer, "a .gcdump or heap events have no residency: they hold only objects");
	else if (!snapshot->memory.warnings.count)
		answer_warn(answer, "this snapshot has no residency: it was stored without a memory map");
	answer_line(answer, STYLE_STRONG, "What was resident is unknown. The heap has %s of objects.",
		    text_bytes(snapshot->object_bytes).text);
	answer_line(answer, STYLE_PLAIN,
		    "For the rest, ask the running process, or a snapshot taken from it with ptrace allowed.");
	answer_set(answer, "resident", json_null());
	answer_set(answer, "container", json_null());
	struct table *table = NULL;
	TRY(answer_add_table(answer,
			     &(struct table_layout){ .key = "rows", TABLE_COLUMNS(columns), .not_in_text = true }, 0, 0,
			     &table));
	subject_suggest(subject, answer, "heap", NULL, NULL);
	return NULL;
}

struct error *query_memory(const struct subject *subject, const struct ledger_page_vec *pages, size_t top,
			   struct answer *answer)
{
	const struct memory_map *map = &subject->snapshot->memory;
	subject_introduce(subject, answer);
	VEC_FOR_EACH (warning, &map->warnings)
		answer_warn(answer, "%s", *warning);
	if (!map->known)
		return explain_absence(subject, answer);
	AUTO(report_deinit) struct report report = { .map = map, .top = top, .answer = answer };
	TRY(ledger_init(&report.ledger, subject->snapshot));

	answer_set(answer, "resident", json_integer(map->resident));
	answer_set(answer, "swapped", json_integer(map->swapped));
	answer_say(answer, STYLE_STRONG, "%s resident", text_bytes(map->resident).text);
	if (map->swapped)
		answer_say(answer, STYLE_PLAIN, ", and another %s swapped out", text_bytes(map->swapped).text);
	answer_line(answer, STYLE_PLAIN, ".");
	TRY(add_rows(&report, pages));
	TRY(add_generations(&report));
	TRY(add_arenas(&report));
	TRY(add_mappings(&report));
	TRY(query_container_memory(&map->container, top, answer));
	suggest(subject, report.ledger.rows, answer);
	return NULL;
}
