#include "analysis/sample_values.h"

#include <inttypes.h>

#include "analysis/holder_names.h"
#include "analysis/origin_stacks.h"
#include "base/bitset.h"
#include "model/values.h"

#define MOST_VALUES 6
#define MOST_PER_HOLDER 2

static const char *describe_string(const struct evidence *evidence, uint32_t node)
{
	const struct snapshot *snapshot = evidence->heap->snapshot;
	AUTO(buffer_deinit) struct buffer name = { 0 };
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (snapshot_type_of(snapshot, node)->shape != SHAPE_STRING || !values_read_string(snapshot, node, &text))
		return NULL;
	holder_append_name(evidence->growth->tree, evidence->heap->holder_of[node], &name);
	return string_pool_format(evidence->strings, "%s = \"%s\"%s", buffer_text(&name), buffer_text(&text),
				  snapshot->graph.length[node] > VALUES_KEPT_ELEMENTS ? "..." : "");
}

static const char *describe_numbers(const struct evidence *evidence, uint32_t node)
{
	const struct snapshot *snapshot = evidence->heap->snapshot;
	const struct type *type = snapshot_type_of(snapshot, node);
	if (type->shape != SHAPE_OBJECT || type->flags & TYPE_FRAMEWORK)
		return NULL;
	AUTO(buffer_deinit) struct buffer text = { 0 };
	unsigned count = 0;
	VEC_FOR_EACH (field, &type->fields) {
		uint64_t value = 0;
		if (count < MOST_VALUES && field->kind >= VALUE_I8 && field->kind <= VALUE_I64 &&
		    values_read_field(snapshot, node, field, 0, &value))
			buffer_printf(&text, "%s%s = %" PRId64, count++ ? ", " : "", field->name, (int64_t)value);
	}
	return count ? string_pool_format(evidence->strings, "%s { %s }", type->name, buffer_text(&text)) : NULL;
}

static void sample(const struct evidence *evidence, const struct suspect *suspect,
		   const char *(*describe)(const struct evidence *, uint32_t), struct text_vec *values)
{
	const struct assigned_heap *heap = evidence->heap;
	AUTO(map_deinit) struct map shown = { 0 };
	for (uint32_t node = heap->snapshot->graph.node_count; node-- > 0 && values->count < MOST_VALUES;) {
		uint32_t holder = heap->holder_of[node];
		if (!bitset_has(heap->spanning.live, node) || !suspect_grows_by(evidence->growth, suspect, holder))
			continue;
		uint32_t *count = map_entry(&shown, holder);
		*count = *count == MAP_ABSENT ? 1 : *count + 1;
		const char *value = *count <= MOST_PER_HOLDER ? describe(evidence, node) : NULL;
		bool is_new = value;
		VEC_FOR_EACH (other, values)
			is_new &= *other != value;
		if (is_new)
			text_vec_push(values, value);
	}
}

void sample_values(const struct evidence *evidence, const struct suspect *suspect, struct text_vec *values)
{
	if (!(evidence->heap->snapshot->graph.parts & PART_VALUES))
		return;
	sample(evidence, suspect, describe_string, values);
	if (!values->count)
		sample(evidence, suspect, describe_numbers, values);
}
