#include "query/flame.h"

#include <inttypes.h>

#include "analysis/allocations.h"
#include "analysis/flame_tree.h"
#include "analysis/own_code.h"
#include "query/activity_subject.h"

static struct error *add_frames(const struct stack_views *views, const struct u32_vec *frames)
{
	static const struct column columns[] = {
		{ "function", NULL, COLUMN_TEXT }, { "assembly", NULL, COLUMN_TEXT }, { "file", NULL, COLUMN_TEXT },
		{ "line", NULL, COLUMN_ID },       { "code", NULL, COLUMN_TEXT },
	};
	struct answer *answer = views->answer;
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ .key = "frames", TABLE_COLUMNS(columns) }, frames->count,
			     0, &table));
	VEC_FOR_EACH (frame, frames) {
		const struct frame *place = &views->profile->frames.items[*frame].place;
		TABLE_SET_ROW(table, frame - frames->items, { .text = answer_keep(answer, place->function) },
			      { .text = answer_keep(answer, place->assembly) },
			      { .text = place->file ? answer_keep(answer, place->file) : NULL },
			      { place->file ? (int64_t)place->line : CELL_UNKNOWN },
			      { .text = frame_code_name(place) });
	}
	return NULL;
}

static struct error *add_nodes(const struct stack_views *views, const struct flame_node_vec *nodes,
			       struct u32_vec *frames)
{
	enum column_kind kind = call_rows_column_kind(views->question->cost);
	const struct column columns[] = {
		{ "id", NULL, COLUMN_TEXT },       { "depth", NULL, COLUMN_DEPTH },
		{ "frame", NULL, COLUMN_ID },      { "self", NULL, kind },
		{ "total", NULL, kind },           { views->variances ? "error" : NULL, NULL, COLUMN_REAL },
		{ "omitted", NULL, COLUMN_COUNT }, { "omitted_total", NULL, kind },
	};
	struct table *table = NULL;
	TRY(answer_add_table(views->answer, &(struct table_layout){ .key = "nodes", TABLE_COLUMNS(columns) },
			     nodes->count, 0, &table));
	AUTO(map_deinit) struct map places = { 0 };
	VEC_FOR_EACH (node, nodes) {
		if (node->depth && map_get(&places, node->frame) == MAP_ABSENT) {
			map_put(&places, node->frame, (uint32_t)frames->count);
			u32_vec_push(frames, node->frame);
		}
		TABLE_SET_ROW(table, node - nodes->items,
			      { .text = node->depth ? string_pool_format(&views->answer->strings, "%" PRIx64, node->id)
						    : "" },
			      { node->depth }, { node->depth ? (int64_t)map_get(&places, node->frame) : CELL_UNKNOWN },
			      { node->self }, { node->total },
			      { .real = error_rounded(estimate_error((double)node->total, node->variance)) },
			      { node->omitted }, { node->omitted_total });
	}
	return NULL;
}

struct error *flame_show(const struct stack_views *views)
{
	const struct stacks_question *question = views->question;
	const struct flame_request request = { views->profile, views->by_stack, views->variances,
					       question->view == VIEW_FLAME_REVERSE, question->zoom };
	AUTO(flame_node_vec_deinit) struct flame_node_vec nodes = { 0 };
	TRY(error_hint(flame_tree_build(&request, &nodes), "Leave out the zoom."));
	json_t *hottest = json_null();
	for (size_t i = nodes.count; json_is_null(hottest) && --i > FLAME_ROOT;)
		if (nodes.items[i].is_hot)
			hottest = json_integer((json_int_t)i);
	answer_set(views->answer, "hot_path_end", hottest);
	AUTO(u32_vec_deinit) struct u32_vec frames = { 0 };
	TRY(add_nodes(views, &nodes, &frames));
	return add_frames(views, &frames);
}
