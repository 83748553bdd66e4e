#include "clr/heap.h"

const struct module *heap_module(const struct heap *heap, uint64_t address)
{
	static const struct module unknown = { .name = "(unknown assembly)", .path = "" };
	const struct module *module = VEC_FLOOR(&heap->modules, address);
	if (module && module->address == address)
		return module;
	if (heap->unlisted_modules && address)
		u64_vec_push(heap->unlisted_modules, address);
	return &unknown;
}

void heap_add_root(struct heap *heap, uint64_t address, struct root root)
{
	root.node = object_index_node(&heap->index, address);
	if (root.node != NODE_NONE)
		root_vec_push(&heap->snapshot->roots, root);
	else
		heap->dangling_roots += address != 0;
}

struct root heap_runtime_root(struct heap *heap)
{
	const char *name = string_pool_add(&heap->snapshot->strings, "runtime data");
	return (struct root){ .name = name, .kind = ROOT_RUNTIME, .in_framework = true };
}

void heap_dissolve_array(struct heap *heap, const struct heap_object *array, const struct map *named)
{
	if (!map_add(&heap->runtime_arrays, array->node))
		return;
	struct root root = heap_runtime_root(heap);
	heap_add_root(heap, array->address, root);
	edge_edit_vec_push(&heap->edits, (struct edge_edit){ .node = array->node, .kind = EDIT_DROP_ALL });
	for (uint64_t i = 0; i < array->length; i++) {
		uint64_t offset = OBJECT_ARRAY_DATA_AT + i * WORD_SIZE;
		if (map_get(named, array->address + offset) == MAP_ABSENT)
			heap_add_root(heap, load_u64(array->data + offset), root);
	}
}
