#include "query/objects.h"

#include "analysis/grouping.h"
#include "analysis/type_name.h"
#include "base/big_array.h"
#include "base/bitset.h"
#include "query/value_text.h"

struct instance {
	uint64_t retained;
	uint32_t node;
};

struct ranking {
	struct instance *best; // while it is filled, a binary heap with the least in front
	size_t size, capacity;
	uint64_t count, bytes; // of all instances
	uint64_t represented;  // the count, with those that a sample left out
	struct retained_union retained;
};

static void ranking_deinit(struct ranking *ranking)
{
	big_array_destroy(ranking->best);
}

static inline bool ranks_below(struct instance a, struct instance b)
{
	return a.retained != b.retained ? a.retained < b.retained : a.node > b.node;
}

/** Puts @instance at @hole or below it, in a heap of @size. */
static void sift_down(struct instance *heap, size_t size, size_t hole, struct instance instance)
{
	for (size_t child = 2 * hole + 1; child < size; hole = child, child = 2 * hole + 1) {
		child += child + 1 < size && ranks_below(heap[child + 1], heap[child]);
		if (!ranks_below(heap[child], instance))
			break;
		heap[hole] = heap[child];
	}
	heap[hole] = instance;
}

static void offer(struct ranking *ranking, struct instance instance)
{
	struct instance *heap = ranking->best;
	if (ranking->size == ranking->capacity) {
		if (ranks_below(heap[0], instance))
			sift_down(heap, ranking->size, 0, instance);
		return;
	}
	size_t hole = ranking->size++;
	for (; hole && ranks_below(instance, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
		heap[hole] = heap[(hole - 1) / 2];
	heap[hole] = instance;
}

/** Leaves the top instances in `best`, largest first. It sorts in place, since qsort() would allocate as much again. */
static struct error *rank_instances(struct ranking *ranking, const struct snapshot *snapshot, const uint64_t *members,
				    const struct objects_question *question)
{
	AUTO(dominator_tree_deinit) struct dominator_tree tree = { 0 };
	TRY(dominator_tree_init(&tree, snapshot));
	ranking->capacity = question->top
				    ? MIN(MIN(question->skip, tree.count) + MIN(question->top, tree.count), tree.count)
				    : tree.count;
	TRY(BIG_ARRAY_CREATE(&ranking->best, ranking->capacity));
	for (uint32_t position = 1; position < tree.count; position++) {
		if (!bitset_has(members, tree.node[position]))
			continue;
		ranking->count++;
		ranking->represented += snapshot_weight_of(snapshot, tree.node[position]);
		ranking->bytes += dominator_tree_size(&tree, position);
		retained_union_add(&ranking->retained, &tree, position);
		offer(ranking, (struct instance){ dominator_tree_retained(&tree, position), tree.node[position] });
	}
	for (size_t size = ranking->size; size > 1; size--) {
		struct instance last = ranking->best[size - 1];
		ranking->best[size - 1] = ranking->best[0];
		sift_down(ranking->best, size - 1, 0, last);
	}
	return NULL;
}

enum column_index {
	AT_ADDRESS,
	AT_TYPE,
	AT_BYTES,
	AT_RETAINED,
	AT_GENERATION,
	AT_ROOT,
	AT_VALUE, // this and the next only with --show-values
	AT_QUOTED_VALUE,
};

static const struct column columns[] = {
	[AT_ADDRESS] = { "address", "Address", COLUMN_ADDRESS },
	[AT_TYPE] = { "type", "Type", COLUMN_TEXT },
	[AT_BYTES] = { "bytes", "Size", COLUMN_BYTES },
	[AT_RETAINED] = { "retained", "Retained", COLUMN_BYTES },
	[AT_GENERATION] = { "generation", "Gen", COLUMN_TEXT },
	[AT_ROOT] = { "root", "Root", COLUMN_TEXT },
	[AT_VALUE] = { "value", NULL, COLUMN_TEXT },
	[AT_QUOTED_VALUE] = { NULL, "Value", COLUMN_TEXT },
};

static void fill_value(union cell *row, const struct snapshot *snapshot, uint32_t node, struct answer *answer)
{
	AUTO(buffer_deinit) struct buffer value = { 0 }, quoted = { 0 };
	if (!value_append_object(&value, snapshot, node))
		return;
	row[AT_VALUE].text = answer_keep(answer, buffer_text(&value));
	value_append_quoted(&quoted, snapshot, node, row[AT_VALUE].text);
	row[AT_QUOTED_VALUE].text = answer_keep(answer, buffer_text(&quoted));
}

static struct error *add_rows(const struct snapshot *snapshot, const struct objects_question *question,
			      const struct ranking *ranking, struct answer *answer)
{
	AUTO(grouping_deinit) struct grouping by_root = { 0 };
	TRY(grouping_init(&by_root, snapshot, GROUP_BY_ROOT));
	struct table_layout layout = { .key = "rows", TABLE_COLUMNS(columns) };
	if (!question->show_values)
		layout.column_count = AT_VALUE;
	struct table *table = NULL;
	size_t skip = MIN(question->skip, ranking->count);
	TRY(answer_add_table(answer, &layout, ranking->count - skip, question->top, &table));
	for (size_t i = 0; i < table->row_count; i++) {
		uint32_t node = ranking->best[skip + i].node;
		union cell *row = table_row(table, i);
		row[AT_ADDRESS].number = graph_address(&snapshot->graph, node);
		row[AT_TYPE].text = snapshot_type_of(snapshot, node)->name;
		row[AT_BYTES].number = snapshot_size_of(snapshot, node) / snapshot_weight_of(snapshot, node);
		row[AT_RETAINED].number = ranking->best[skip + i].retained;
		row[AT_GENERATION].text = generation_name(graph_span_of(&snapshot->graph, node)->generation);
		row[AT_ROOT].text = snapshot->roots.items[by_root.key[node]].name;
		if (question->show_values)
			fill_value(row, snapshot, node, answer);
	}
	return NULL;
}

struct error *query_objects(const struct subject *subject, const struct objects_question *question,
			    struct answer *answer)
{
	const struct snapshot *snapshot = subject->snapshot;
	AUTO(drop_memory) bool *types = NULL;
	TRY(type_pattern_select(snapshot, question->type, &types));
	AUTO(drop_big_array) uint64_t *members = NULL;
	TRY(subset_find_members(&question->subset, snapshot, types, &members));
	AUTO(ranking_deinit) struct ranking ranking = { 0 };
	TRY(rank_instances(&ranking, snapshot, members, question));

	subject_introduce(subject, answer);
	answer_warn_of_missing(answer, snapshot, question->show_values ? MISSING_VALUES : 0);
	if (question->show_values && snapshot->redacted)
		answer_warn(answer, "the snapshot was taken with --redact, and holds no values");
	const char *scope = subset_describe(&question->subset, question->type, answer);
	subset_label(&question->subset, answer);
	answer_set(answer, "objects", json_integer(ranking.represented));
	answer_set(answer, "bytes", json_integer(ranking.bytes));
	answer_set(answer, "retained", json_integer(ranking.retained.bytes));
	answer_say(answer, STYLE_STRONG, "%s %s object%s%s%s", text_count(ranking.represented).text,
		   subset_adjective(&question->subset), text_plural(ranking.represented), scope ? " of " : "",
		   scope ?: "");
	answer_line(answer, STYLE_PLAIN, ": %s, retaining %s.", text_bytes(ranking.bytes).text,
		    text_bytes(ranking.retained.bytes).text);
	if (ranking.count > question->skip)
		answer_blank_line(answer);
	TRY(add_rows(snapshot, question, &ranking, answer));

	if (!ranking.count && question->subset.survival) {
		subset_suggest(&(struct subset){ .within = question->subset.within }, subject, "objects",
			       question->type ?: "*", answer);
	} else if (!ranking.count && question->subset.within.count) {
		subject_suggest(subject, answer, "heap", "--by", group_by_names[question->subset.within.items[0].by],
				NULL);
	} else if (!ranking.count) {
		subject_suggest(subject, answer, "heap", "--dead", "--type", question->type, NULL);
	} else if (subject->is_live) {
		answer_blank_line(answer);
		answer_line(answer, STYLE_PLAIN,
			    "The next GC may move these objects. To look into one, work on a snapshot.");
		subject_suggest(subject, answer, "snapshot", NULL, NULL);
	} else {
		struct short_text address = text_address(graph_address(&snapshot->graph, ranking.best[0].node));
		subject_suggest(subject, answer, "object", address.text, NULL);
	}
	return NULL;
}
