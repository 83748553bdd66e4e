#include "analysis/waits/sync_heap.h"

#include "base/big_array.h"
#include "model/known_types.h"
#include "model/values.h"

struct error *sync_heap_init(struct sync_heap *heap, const struct snapshot *snapshot, const uint64_t *live)
{
	*heap = (struct sync_heap){ snapshot, xcalloc(snapshot->types.count + 1, sizeof(*heap->types)), live, NULL };
	for (size_t i = 0; i < snapshot->types.count; i++) {
		struct sync_type type = known_sync_type(&snapshot->types, &snapshot->types.items[i]);
		heap->types[i] = type.missing ? (struct sync_type){ .missing = type.missing } : type;
	}
	if (live)
		return NULL;
	TRY(snapshot_mark_live(snapshot, &heap->own_live));
	heap->live = heap->own_live;
	return NULL;
}

void sync_heap_deinit(struct sync_heap *heap)
{
	free(TAKE(heap->types));
	drop_big_array(&heap->own_live);
}

const struct field *sync_field_of(const struct sync_heap *heap, uint32_t node, enum sync_field field)
{
	return node == NODE_NONE ? NULL : heap->types[heap->snapshot->graph.type[node]].fields[field];
}

uint32_t sync_follow(const struct sync_heap *heap, uint32_t node, enum sync_field field)
{
	const struct field *found = sync_field_of(heap, node, field);
	return found ? values_follow_field(heap->snapshot, node, found) : NODE_NONE;
}

int64_t sync_read(const struct sync_heap *heap, uint32_t node, enum sync_field field)
{
	// These fields survive --redact, and asking again for each of a million tasks would be slow.
	const struct field *found = sync_field_of(heap, node, field);
	uint64_t value = 0;
	return found && values_read_safe_field(heap->snapshot, node, found, 0, &value) ? (int64_t)value : 0;
}

const char *delegate_method_name(const struct snapshot *snapshot, uint32_t delegate)
{
	const struct type *type = snapshot_type_of(snapshot, delegate);
	const char *const fields[] = { KNOWN_DELEGATE_STATIC_CODE, KNOWN_DELEGATE_CODE };
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
		const struct field *field = type_find_field(type, fields[i]);
		uint64_t code = 0;
		if (field && values_read_field(snapshot, delegate, field, 0, &code) && code)
			return snapshot_code_name(snapshot, code);
	}
	return NULL;
}

const char *sync_action_name(const struct sync_heap *heap, uint32_t node)
{
	uint32_t action = sync_follow(heap, node, SYNC_ACTION);
	return action == NODE_NONE ? NULL : delegate_method_name(heap->snapshot, action);
}

const char *sync_edge_field(const struct sync_heap *heap, uint32_t node, uint32_t edge)
{
	uint32_t slot = heap->snapshot->graph.edge_slot[edge];
	if (slot >= SLOT_FIRST_LABEL)
		return "";
	const struct field *field = type_place_reference(snapshot_type_of(heap->snapshot, node), slot).field;
	return field ? field->name : "";
}
