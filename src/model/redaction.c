#include "model/redaction.h"

#include "model/known_types.h"
#include "model/values.h"

/** Bytes within an object's values. */
struct safe_run {
	uint32_t position, size;
};
DEFINE_VEC(safe_run_vec, struct safe_run);

struct redacted_type {
	struct values_layout layout;
	struct safe_run_vec safe;
};

static struct redaction *redaction_of(struct block_sink *sink)
{
	return CONTAINER_OF(sink, struct redaction, sink);
}

static void forget_types(struct redaction *redaction)
{
	while (redaction->type_count)
		safe_run_vec_deinit(&redaction->types[--redaction->type_count].safe);
	free(TAKE(redaction->types));
}

static struct redacted_type plan_type(const struct type_vec *types, const struct type *type)
{
	struct redacted_type plan = { .layout = values_layout_of(type) };
	VEC_FOR_EACH (field, &type->fields) {
		struct safe_run run = { .size = value_kind_size(field->kind) };
		if (type->shape == SHAPE_OBJECT && known_field_is_safe(types, type, field) &&
		    values_locate_field(type, field, &run.position))
			safe_run_vec_push(&plan.safe, run);
	}
	return plan;
}

static struct error *begin(struct block_sink *sink, struct snapshot *snapshot, const struct graph_extent *extent)
{
	struct redaction *redaction = redaction_of(sink);
	TRY(snapshot_check_types(snapshot));
	forget_types(redaction);
	redaction->types = xcalloc(snapshot->types.count + 1, sizeof(*redaction->types));
	VEC_FOR_EACH (type, &snapshot->types)
		redaction->types[redaction->type_count++] = plan_type(&snapshot->types, type);
	snapshot->redacted = true;
	return sink->next->begin(sink->next, snapshot, extent);
}

static bool copy_safe_runs(const struct redaction *redaction, const struct block *block, uint8_t *to)
{
	uint64_t start = 0;
	for (uint32_t i = 0; i < block->node_count; i++) {
		if (block->type[i] >= redaction->type_count)
			return false;
		const struct redacted_type *type = &redaction->types[block->type[i]];
		uint64_t size = values_size(type->layout, block->length[i]);
		if (size > block->values_size - start)
			return false;
		VEC_FOR_EACH (run, &type->safe)
			memcpy(to + start + run->position, block->values + start + run->position, run->size);
		start += size;
	}
	return true;
}

static struct error *put(struct block_sink *sink, unsigned worker, const struct block *block)
{
	struct redaction *redaction = redaction_of(sink);
	struct block blanked = *block;
	if (sink->parts & PART_VALUES) {
		uint8_t *values = buffer_reserve(&redaction->values[worker], block->values_size);
		blanked.values = memset(values, 0, block->values_size);
		if (!copy_safe_runs(redaction, block, values)) {
			sink->cancel(sink);
			return error_corrupt("the values in block %u of the heap graph do not fit its objects",
					     block->index);
		}
	}
	return sink->next->put(sink->next, worker, &blanked);
}

struct redaction redaction_make(struct block_sink *next)
{
	struct redaction redaction = { .sink = block_sink_in_front_of(next) };
	redaction.sink.begin = begin;
	redaction.sink.put = put;
	return redaction;
}

void redaction_deinit(struct redaction *redaction)
{
	forget_types(redaction);
	for (size_t i = 0; i < ARRAY_LENGTH(redaction->values); i++)
		buffer_deinit(&redaction->values[i]);
}
