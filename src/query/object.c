#include "query/object.h"

#include "analysis/dominators.h"
#include "analysis/spanning_tree.h"
#include "analysis/type_name.h"
#include "base/big_array.h"
#include "base/bitset.h"
#include "query/stack_text.h"

struct inspection {
	const struct snapshot *snapshot;
	uint32_t node;
	size_t top;
	struct spanning_tree tree;
	struct answer *answer;
};

static void inspection_deinit(struct inspection *inspection)
{
	spanning_tree_deinit(&inspection->tree);
}

/** The object whose bytes include @address, or NODE_NONE. */
static uint32_t node_around(const struct snapshot *snapshot, uint64_t address)
{
	const struct graph *graph = &snapshot->graph;
	if (!graph->node_count)
		return NODE_NONE;
	uint32_t node = 0;
	for (uint32_t count = graph->node_count; count > 1; count -= count / 2)
		if (graph_address(graph, node + count / 2) <= address)
			node += count / 2;
	return address - graph_address(graph, node) < snapshot_size_of(snapshot, node) ? node : NODE_NONE;
}

static struct error *no_object_at(const struct subject *subject, uint64_t address)
{
	const struct snapshot *snapshot = subject->snapshot;
	struct error *error = error_not_found("there is no object at %s", text_address(address).text);
	if (subject->is_live)
		return error_hint(error,
				  "A GC moves objects. Take a file with `heapwhy snapshot`, and use its addresses.");
	uint32_t around = node_around(snapshot, address);
	if (around != NODE_NONE)
		return error_hint(error, "That address is inside the %s at %s.",
				  snapshot_type_of(snapshot, around)->name,
				  text_address(graph_address(&snapshot->graph, around)).text);
	return error_hint(error, "An address holds for one snapshot only. `heapwhy objects` lists those of this one.");
}

static const char *readable(struct answer *answer, const char *type, const char *field)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	type_name_append_readable(&text, type, field);
	return answer_keep(answer, buffer_text(&text));
}

static void describe(const struct inspection *inspection)
{
	const struct snapshot *snapshot = inspection->snapshot;
	struct answer *answer = inspection->answer;
	uint32_t node = inspection->node, length = snapshot->graph.length[node];
	const struct type *type = snapshot_type_of(snapshot, node);
	struct short_text address = text_address(graph_address(&snapshot->graph, node));
	enum generation generation = graph_span_of(&snapshot->graph, node)->generation;
	uint64_t size = snapshot_size_of(snapshot, node) / snapshot_weight_of(snapshot, node);
	bool has_length = type->shape != SHAPE_OBJECT && !snapshot->bare;
	answer_set(answer, "address", json_text(address.text));
	answer_set(answer, "type", json_text(type->name));
	answer_set(answer, "assembly", json_text(type->assembly));
	answer_set(answer, "generation", json_text(generation_name(generation)));
	answer_set(answer, "bytes", json_integer(size));
	answer_set(answer, "length", has_length ? json_integer(length) : json_null());

	answer_say(answer, STYLE_STRONG, "%s", type->name);
	answer_say(answer, STYLE_PLAIN, " at %s: %s", address.text, text_bytes(size).text);
	if (generation != GENERATION_UNKNOWN)
		answer_say(answer, STYLE_PLAIN, " in %s", generation_name(generation));
	if (has_length)
		answer_say(answer, STYLE_PLAIN, ", %s %s%s", text_count(length).text,
			   type->shape == SHAPE_STRING ? "character" : "element", text_plural(length));
	answer_line(answer, STYLE_PLAIN, ".");
}

static struct error *describe_retention(const struct inspection *inspection)
{
	const struct snapshot *snapshot = inspection->snapshot;
	struct answer *answer = inspection->answer;
	AUTO(dominator_tree_deinit) struct dominator_tree tree = { 0 };
	TRY(dominator_tree_init(&tree, snapshot));
	uint32_t position = dominator_tree_find(&tree, inspection->node);
	uint64_t bytes = position ? dominator_tree_retained(&tree, position) : 0;
	uint32_t count = position ? tree.end[position] - position : 0;
	answer_set(answer, "live", json_boolean(position));
	answer_set(answer, "retained", json_integer(bytes));
	answer_set(answer, "retained_objects", json_integer(count));
	answer_set(answer, "dominator", json_null());
	if (!position) {
		answer_line(answer, STYLE_PLAIN, "It is dead: no root reaches it, and a GC can free it.");
		return NULL;
	}
	answer_line(answer, STYLE_PLAIN, "It retains %s in %s object%s.", text_bytes(bytes).text,
		    text_count(count).text, text_plural(count));

	uint32_t dominator = tree.node[dominator_tree_parent(&tree, position)];
	if (dominator == NODE_NONE)
		return NULL;
	const char *type = snapshot_type_of(snapshot, dominator)->name;
	struct short_text address = text_address(graph_address(&snapshot->graph, dominator));
	answer_set(answer, "dominator", json_pack("{s:s, s:o}", "address", address.text, "type", json_text(type)));
	answer_line(answer, STYLE_PLAIN, "Every path to it goes through the %s at %s.", readable(answer, type, NULL),
		    address.text);
	return NULL;
}

static const char *field_name(const struct inspection *inspection, uint32_t node, uint32_t edge)
{
	const struct snapshot *snapshot = inspection->snapshot;
	AUTO(buffer_deinit) struct buffer name = { 0 };
	snapshot_describe_slot(snapshot, snapshot_type_of(snapshot, node), snapshot->graph.edge_slot[edge], true,
			       &name);
	return answer_keep(inspection->answer, buffer_text(&name));
}

/** Fills @table as far as it has room, unless it is NULL, and returns how many referrers there are in all. */
static size_t list_referrers(const struct inspection *inspection, struct table *table)
{
	const struct snapshot *snapshot = inspection->snapshot;
	const struct graph *graph = &snapshot->graph;
	size_t count = 0, room = table ? table->row_count : 0;
	VEC_FOR_EACH (root, &snapshot->roots)
		if (root->node == inspection->node && count++ < room)
			TABLE_SET_ROW(table, count - 1, { CELL_UNKNOWN }, { .text = NULL }, { .text = NULL },
				      { .text = root->name }, { .text = root->name });

	// What is dead holds nothing alive, and is of interest only for an object that is dead too.
	bool is_live = bitset_has(inspection->tree.live, inspection->node);
	for (uint32_t edge = 0, from = 0; edge < graph->edge_count; edge++) {
		if (graph->edge_target[edge] != inspection->node)
			continue;
		while (graph->edge_start[from + 1] <= edge)
			from++;
		if (bitset_has(inspection->tree.live, from) != is_live || count++ >= room)
			continue;
		const char *type = snapshot_type_of(snapshot, from)->name, *field = field_name(inspection, from, edge);
		const char *label = readable(inspection->answer, type, field);
		TABLE_SET_ROW(table, count - 1, { graph_address(graph, from) }, { .text = type }, { .text = field },
			      { .text = NULL }, { .text = label });
	}
	return count;
}

static struct error *add_referrers(const struct inspection *inspection)
{
	static const struct column columns[] = {
		{ "address", "Address", COLUMN_ADDRESS }, { "type", NULL, COLUMN_TEXT },
		{ "field", NULL, COLUMN_TEXT },           { "root", NULL, COLUMN_TEXT },
		{ NULL, "Referred to by", COLUMN_TEXT },
	};
	size_t count = list_referrers(inspection, NULL);
	if (count)
		answer_blank_line(inspection->answer);
	struct table *table = NULL;
	TRY(answer_add_table(inspection->answer, &(struct table_layout){ .key = "referrers", TABLE_COLUMNS(columns) },
			     count, inspection->top, &table));
	list_referrers(inspection, table);
	return NULL;
}

/** Consecutive objects of a path that have the same type and go on by the same field, as in a linked list. */
struct step {
	uint32_t node; // the first
	uint32_t edge; // that leads on from it, or EDGE_NONE
	uint32_t repeat;
};

/** Lists the steps from the object back to its root, and returns how many. */
static size_t trace_path(const struct inspection *inspection, struct step *steps)
{
	const struct graph *graph = &inspection->snapshot->graph;
	const struct spanning_tree *tree = &inspection->tree;
	struct step *last = steps;
	*last = (struct step){ inspection->node, EDGE_NONE, 1 };
	while (tree->parent[last->node] != NODE_NONE) {
		struct step step = { tree->parent[last->node], tree->edge[last->node], 1 };
		if (last > steps && graph->type[step.node] == graph->type[last->node] &&
		    graph->edge_slot[step.edge] == graph->edge_slot[last->edge])
			step.repeat += last->repeat;
		else
			last++;
		*last = step;
	}
	return (size_t)(last - steps) + 1;
}

static void fill_step(const struct inspection *inspection, const struct step *step, struct table *table, size_t row)
{
	const char *type = snapshot_type_of(inspection->snapshot, step->node)->name;
	const char *field = step->edge == EDGE_NONE ? NULL : field_name(inspection, step->node, step->edge);
	AUTO(buffer_deinit) struct buffer label = { 0 };
	type_name_append_readable(&label, type, field);
	if (step->repeat > 1)
		buffer_printf(&label, " (%s in a row)", text_count(step->repeat).text);
	TABLE_SET_ROW(table, row, { graph_address(&inspection->snapshot->graph, step->node) }, { .text = type },
		      { .text = field }, { step->repeat },
		      { .text = answer_keep(inspection->answer, buffer_text(&label)) });
}

static void fill_gap(struct answer *answer, const struct step *steps, size_t count, struct table *table, size_t row)
{
	uint64_t objects = 0;
	for (size_t i = 0; i < count; i++)
		objects += steps[i].repeat;
	const char *label =
		string_pool_format(&answer->strings, "... %s more (--top 0 shows all)", text_count(objects).text);
	TABLE_SET_ROW(table, row, { CELL_UNKNOWN }, { .text = NULL }, { .text = NULL }, { objects }, { .text = label });
}

/** A path longer than --top loses its middle, since its ends tell the most. */
static struct error *add_path(const struct inspection *inspection)
{
	static const struct column columns[] = {
		{ "address", "Address", COLUMN_ADDRESS }, { "type", NULL, COLUMN_TEXT },
		{ "field", NULL, COLUMN_TEXT },           { "repeat", NULL, COLUMN_COUNT },
		{ NULL, "Type and field", COLUMN_TEXT },
	};
	struct answer *answer = inspection->answer;
	AUTO(drop_big_array) struct step *steps = NULL;
	size_t count = 0;
	const char *root = NULL;
	if (bitset_has(inspection->tree.live, inspection->node)) {
		TRY(BIG_ARRAY_CREATE(&steps, inspection->tree.live_count));
		count = trace_path(inspection, steps);
		root = inspection->snapshot->roots.items[inspection->tree.edge[steps[count - 1].node]].name;
		answer_blank_line(answer);
		answer_say(answer, STYLE_PLAIN, "Held by ");
		answer_say(answer, STYLE_STRONG, "%s", root);
		answer_line(answer, STYLE_PLAIN, ":");
	}
	answer_set(answer, "root", json_text(root));

	size_t top = inspection->top, hidden = top && count && count - 1 > top ? count - top : 0;
	size_t rows = hidden ? top + 1 : count, gap = hidden ? top / 2 : rows;
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ .key = "steps", TABLE_COLUMNS(columns) }, rows, 0,
			     &table));
	for (size_t row = 0; row < rows; row++) {
		if (row == gap)
			fill_gap(answer, &steps[count - gap - hidden], hidden, table, row);
		else
			fill_step(inspection, &steps[(row < gap ? count : rows) - 1 - row], table, row);
	}
	return NULL;
}

static int compare_origins(const void *left, const void *right)
{
	const struct origin *a = left, *b = right;
	return COMPARE(a->node, b->node);
}

static void add_origin(const struct inspection *inspection)
{
	const struct origins *origins = &inspection->snapshot->origins;
	struct answer *answer = inspection->answer;
	const struct origin wanted = { .node = inspection->node }, *origin = NULL;
	if (origins->list.count)
		origin = bsearch(&wanted, origins->list.items, origins->list.count, sizeof(wanted), compare_origins);
	answer_set(answer, "stack", origin ? stack_as_json(origins->stacks, origin->stack) : json_null());
	if (!origins->stacks)
		return;
	answer_blank_line(answer);
	if (origin) {
		answer_line(answer, STYLE_PLAIN, "Allocated by:");
		answer_add_stack(answer, origins->stacks, origin->stack, inspection->top);
	} else if (origins->sample_interval) {
		answer_line(answer, STYLE_PLAIN,
			    "Its allocation is not among the samples. `heapwhy stacks --type` estimates where its type "
			    "is allocated.");
	} else {
		answer_line(answer, STYLE_PLAIN, "The recording did not see it allocated.");
	}
}

struct error *query_object(const struct subject *subject, const struct object_question *question, struct answer *answer)
{
	const struct snapshot *snapshot = subject->snapshot;
	uint32_t node = graph_node_at(&snapshot->graph, question->address);
	if (node == NODE_NONE)
		return no_object_at(subject, question->address);
	subject_introduce(subject, answer);
	answer_warn_of_missing(answer, snapshot, MISSING_FIELDS | MISSING_VALUES);
	if (subject->is_live)
		answer_warn(answer, "a GC since you read this address may have put another object there");

	AUTO(inspection_deinit)
	struct inspection inspection = { .snapshot = snapshot, .node = node, .top = question->top, .answer = answer };
	describe(&inspection);
	TRY(describe_retention(&inspection));
	TRY(query_object_fields(snapshot, node, question, answer));
	TRY(spanning_tree_init(&inspection.tree, snapshot));
	TRY(add_referrers(&inspection));
	TRY(add_path(&inspection));
	add_origin(&inspection);
	return NULL;
}
