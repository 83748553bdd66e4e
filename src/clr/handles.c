// Roots and edges from the GC's own tables.
#include "clr/heap.h"

static const char *handle_name(uint64_t type)
{
	switch (type) {
	case DAC_HANDLE_PINNED:
		return "pinned handle";
	case DAC_HANDLE_REF_COUNTED:
		return "ref-counted handle";
	case DAC_HANDLE_ASYNC_PINNED:
		return "async pinned handle";
	case DAC_HANDLE_SIZED_REF:
		return "sized-ref handle";
	default:
		return "strong handle";
	}
}

static void add_dependent_edge(struct heap *heap, const struct dac_handle *handle)
{
	uint32_t key = object_index_node(&heap->index, handle->object);
	uint32_t value = object_index_node(&heap->index, handle->secondary);
	if (key != NODE_NONE && value != NODE_NONE)
		edge_edit_vec_push(&heap->edits, (struct edge_edit){ key, EDIT_ADD, SLOT_DEPENDENT_HANDLE, value });
}

/** The runtime keeps statics, string literals and type objects in object[]s on the pinned heap. */
static bool is_runtime_array(const struct heap *heap, uint64_t address, struct heap_object *ret)
{
	const struct segment *segment = object_index_segment(&heap->index, address);
	return segment && segment->generation == GENERATION_PINNED && heap_object_at(heap, address, ret) &&
	       ret->table->address == heap->state->types.object_array;
}

static void add_handles(struct heap *heap)
{
	const struct map none_named = { 0 };
	struct root root = { .kind = ROOT_HANDLE, .in_framework = true };
	uint64_t named_type = 0;
	VEC_FOR_EACH (handle, &heap->state->handles) {
		struct heap_object array;
		if (handle->type == DAC_HANDLE_DEPENDENT) {
			add_dependent_edge(heap, handle);
		} else if (is_runtime_array(heap, handle->object, &array)) {
			heap_dissolve_array(heap, &array, &none_named);
		} else if (map_get(&heap->runtime_arrays, object_index_node(&heap->index, handle->object)) ==
			   MAP_ABSENT) {
			if (!root.name || named_type != handle->type)
				root.name = string_pool_add(&heap->snapshot->strings, handle_name(handle->type));
			named_type = handle->type;
			heap_add_root(heap, handle->object, root);
		}
	}
}

static void add_finalization_queue(struct heap *heap)
{
	const struct root root = { .name = string_pool_add(&heap->snapshot->strings, "finalization queue"),
				   .kind = ROOT_FINALIZATION_QUEUE,
				   .in_framework = true };
	VEC_FOR_EACH (queue, &heap->state->finalization) {
		uint64_t size = image_own_size(heap->image, queue->start, queue->end - queue->start);
		if (size < queue->end - queue->start)
			snapshot_warn(heap->snapshot, "part of the finalization queue could not be read");
		for (uint64_t offset = 0; offset < size; offset += WORD_SIZE)
			heap_add_root(heap, memory_u64(&heap->image->memory, queue->start + offset), root);
	}
}

void handles_read(struct heap *heap)
{
	add_handles(heap);
	add_finalization_queue(heap);
	struct root root = heap_runtime_root(heap);
	VEC_FOR_EACH (array, &heap->state->thread_storage)
		heap_add_root(heap, *array, root);
}
