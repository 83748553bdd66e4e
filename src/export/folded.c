// Folded stacks, as Brendan Gregg's stackcollapse scripts write them.
#include <inttypes.h>

#include "analysis/call_tree.h"
#include "base/big_array.h"
#include "export/profile_export.h"
#include "query/text.h"

static void append_name(struct buffer *out, const char *name)
{
	size_t start = out->size;
	text_append_safe(out, name);
	// The format cannot escape its separator.
	for (size_t i = start; i < out->size; i++)
		if (out->data[i] == ';')
			out->data[i] = ',';
}

struct error *folded_write(struct profile_export *export)
{
	const struct profile *profile = export->profile;
	AUTO(drop_big_array) uint64_t *by_stack = NULL;
	TRY(profile_sum_by_stack(profile, export->cost, &by_stack));
	AUTO(call_tree_deinit) struct call_tree tree;
	call_tree_init(&tree, profile, by_stack, CALLS_TOP_DOWN, 0);

	AUTO(u32_vec_deinit) struct u32_vec path = { 0 };
	VEC_FOR_EACH (node, &tree.nodes) {
		uint64_t value = cost_is_time(export->cost) ? (node->self + 500) / 1000 : node->self;
		if (!value)
			continue;
		for (const struct call_node *step = node; step->parent != CALL_NONE;
		     step = &tree.nodes.items[step->parent])
			u32_vec_push(&path, step->frame);
		while (path.count) {
			append_name(&export->out, profile->frames.items[path.items[--path.count]].place.function);
			buffer_append_u8(&export->out, path.count ? ';' : ' ');
		}
		buffer_printf(&export->out, "%" PRIu64 "\n", value);
		TRY(profile_export_flush(export, false));
	}
	return profile_export_flush(export, true);
}
