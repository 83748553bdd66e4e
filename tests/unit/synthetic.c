#include "synthetic.h"

#include "base/hash.h"
#include "model/graph_builder.h"

#define FIRST_ADDRESS 0x7f0000001000

struct node {
	uint32_t type, length;
	enum generation generation;
	size_t values_start;
};
DEFINE_VEC(node_vec, struct node);

struct link {
	uint64_t place; // the node that it leaves, then its slot
	uint32_t target;
};
DEFINE_VEC(link_vec, struct link);

struct synthetic {
	struct snapshot *snapshot;
	struct node_vec nodes;
	struct link_vec links;
	struct buffer values;
	enum generation generation;
	uint32_t string_type, bytes_type;
};

void assert_ok(struct error *error)
{
	if (error)
		fail_msg("%s", error->message);
}

uint32_t random_below(uint64_t *state, uint32_t limit)
{
	++*state;
	return (uint32_t)(hash_bytes(state, sizeof(*state)) % limit);
}

struct synthetic *synthetic_create(void)
{
	struct synthetic *heap = xcalloc(1, sizeof(*heap));
	heap->snapshot = snapshot_create();
	heap->generation = GENERATION_2;
	heap->string_type = heap->bytes_type = TYPE_NONE;
	return heap;
}

struct snapshot *synthetic_snapshot(struct synthetic *heap)
{
	return heap->snapshot;
}

static uint32_t add_type(struct synthetic *heap, const char *name, struct type type)
{
	bool framework = starts_with(name, "System.") || starts_with(name, "Microsoft.");
	type.name = string_pool_add(&heap->snapshot->strings, name);
	type.assembly = string_pool_add(&heap->snapshot->strings, framework ? "System.Private.CoreLib" : "App");
	type.flags = framework ? TYPE_FRAMEWORK : 0;
	type.parent = TYPE_NONE;
	type_vec_push(&heap->snapshot->types, type);
	return (uint32_t)heap->snapshot->types.count - 1;
}

/** Returns the offset after the last. */
static uint32_t add_fields(struct synthetic *heap, struct type *type, const char *fields, uint32_t offset)
{
	AUTO(drop_memory) char *names = xstrdup(fields);
	for (char *rest = names; rest; offset += WORD_SIZE) {
		const char *name = strsep(&rest, " ");
		bool is_number = *name == '#';
		name = string_pool_add(&heap->snapshot->strings, name + is_number);
		field_vec_push(&type->fields, (struct field){ name, offset, is_number ? VALUE_I64 : VALUE_REFERENCE });
		if (!is_number)
			u32_vec_push(&type->references, offset);
	}
	return offset;
}

uint32_t synthetic_class(struct synthetic *heap, const char *name, const char *fields)
{
	struct type type = { .shape = SHAPE_OBJECT };
	type.base_size = WORD_SIZE + (*fields ? add_fields(heap, &type, fields, WORD_SIZE) : WORD_SIZE);
	return add_type(heap, name, type);
}

uint32_t synthetic_array_type(struct synthetic *heap, const char *name, const char *fields)
{
	struct type type = { .shape = SHAPE_ARRAY, .base_size = 3 * WORD_SIZE };
	type.component_size = add_fields(heap, &type, fields ? fields : "", 0);
	return add_type(heap, name, type);
}

uint32_t synthetic_new_array(struct synthetic *heap, uint32_t type, uint32_t length)
{
	node_vec_push(&heap->nodes, (struct node){ type, length, heap->generation, heap->values.size });
	size_t size = values_size(values_layout_of(&heap->snapshot->types.items[type]), length);
	memset(buffer_reserve(&heap->values, size), 0, size);
	heap->values.size += size;
	return (uint32_t)heap->nodes.count - 1;
}

uint32_t synthetic_new(struct synthetic *heap, uint32_t type)
{
	return synthetic_new_array(heap, type, 0);
}

uint32_t synthetic_new_string(struct synthetic *heap, const char *text)
{
	if (heap->string_type == TYPE_NONE)
		heap->string_type =
			add_type(heap, "System.String",
				 (struct type){ .shape = SHAPE_STRING, .base_size = 22, .component_size = 2 });
	size_t length = strlen(text);
	uint32_t node = synthetic_new_array(heap, heap->string_type, (uint32_t)length);
	uint8_t *values = heap->values.data + heap->nodes.items[node].values_start;
	uint64_t hash = length > VALUES_KEPT_ELEMENTS ? hash_bytes(text, length) : 0;
	memcpy(values, &hash, VALUES_HASH_SIZE);
	for (size_t i = 0; i < MIN(length, VALUES_KEPT_ELEMENTS); i++)
		values[VALUES_HASH_SIZE + 2 * i] = (uint8_t)text[i];
	return node;
}

uint32_t synthetic_new_bytes(struct synthetic *heap, uint32_t size)
{
	struct type type = { .shape = SHAPE_ARRAY, .base_size = 3 * WORD_SIZE, .component_size = 1 };
	if (heap->bytes_type == TYPE_NONE)
		heap->bytes_type = add_type(heap, "System.Byte[]", type);
	assert_true(size >= type.base_size && size % WORD_SIZE == 0);
	return synthetic_new_array(heap, heap->bytes_type, size - type.base_size);
}

void synthetic_set_generation(struct synthetic *heap, enum generation generation)
{
	heap->generation = generation;
}

static const struct type *type_of(const struct synthetic *heap, uint32_t node)
{
	return &heap->snapshot->types.items[heap->nodes.items[node].type];
}

static const struct field *field_of(const struct synthetic *heap, uint32_t node, const char *name)
{
	const struct field *field = type_find_field(type_of(heap, node), name);
	if (!field) {
		fail_msg("%s has no field '%s'", type_of(heap, node)->name, name);
		abort();
	}
	return field;
}

void synthetic_link_slot(struct synthetic *heap, uint32_t from, uint32_t slot, uint32_t to)
{
	link_vec_push(&heap->links, (struct link){ (uint64_t)from << 32 | slot, to });
}

void synthetic_link(struct synthetic *heap, uint32_t from, const char *field, uint32_t to)
{
	synthetic_link_slot(heap, from, field_of(heap, from, field)->offset / WORD_SIZE, to);
}

void synthetic_link_element(struct synthetic *heap, uint32_t array, uint32_t index, const char *field, uint32_t to)
{
	const struct type *type = type_of(heap, array);
	assert_true(index < heap->nodes.items[array].length);
	uint64_t start = type_data_offset(type) + (uint64_t)index * type->component_size;
	synthetic_link_slot(heap, array, (uint32_t)((start + field_of(heap, array, field)->offset) / WORD_SIZE), to);
}

void synthetic_set(struct synthetic *heap, uint32_t node, const char *field, int64_t value)
{
	uint32_t position = 0;
	assert_true(values_locate_field(type_of(heap, node), field_of(heap, node, field), &position));
	memcpy(heap->values.data + heap->nodes.items[node].values_start + position, &value, sizeof(value));
}

struct root *synthetic_root(struct synthetic *heap, enum root_kind kind, const char *name, uint32_t node)
{
	struct root root = { .name = string_pool_add(&heap->snapshot->strings, name), .node = node, .kind = kind };
	return root_vec_push(&heap->snapshot->roots, root);
}

static uint32_t block_end(const struct synthetic *heap, uint32_t first)
{
	uint32_t end = first;
	while (end < heap->nodes.count && end - first < BLOCK_MAX_NODES &&
	       heap->nodes.items[end].generation == heap->nodes.items[first].generation)
		end++;
	return end;
}

/** Fills in the rest of @block from its first node, sends it, and moves @next_link and the block's address on. */
static void send_block(struct synthetic *heap, struct block_sink *sink, struct block *block, size_t *next_link)
{
	AUTO(u32_vec_deinit) struct u32_vec type = { 0 }, length = { 0 }, degree = { 0 }, word_offset = { 0 };
	AUTO(u32_vec_deinit) struct u32_vec target = { 0 }, slot = { 0 };
	const struct node *nodes = heap->nodes.items;
	uint32_t end = block_end(heap, block->first_node);
	uint64_t bytes = 0;
	for (uint32_t node = block->first_node; node < end; node++) {
		u32_vec_push(&type, nodes[node].type);
		u32_vec_push(&length, nodes[node].length);
		u32_vec_push(&word_offset, (uint32_t)(bytes / WORD_SIZE));
		bytes += type_object_size(type_of(heap, node), nodes[node].length);
		uint32_t *links = u32_vec_push(&degree, 0);
		for (; *next_link < heap->links.count && heap->links.items[*next_link].place >> 32 == node; ++*links) {
			u32_vec_push(&slot, (uint32_t)heap->links.items[*next_link].place);
			u32_vec_push(&target, heap->links.items[(*next_link)++].target);
		}
	}
	size_t values_start = nodes[block->first_node].values_start;
	*block = (struct block){
		.index = block->index,
		.first_node = block->first_node,
		.node_count = end - block->first_node,
		.edge_count = (uint32_t)target.count,
		.address = block->address,
		.generation = nodes[block->first_node].generation,
		.type = type.items,
		.length = length.items,
		.degree = degree.items,
		.edge_target = target.items,
		.edge_slot = slot.items,
		.word_offset = word_offset.items,
		.values = heap->values.data + values_start,
		.values_size = (end < heap->nodes.count ? nodes[end].values_start : heap->values.size) - values_start,
	};
	assert_ok(sink->put(sink, 0, block));
	heap->snapshot->object_bytes += bytes;
	*block = (struct block){ .index = block->index + 1, .first_node = end, .address = block->address + bytes };
}

struct snapshot *synthetic_finish(struct synthetic *heap)
{
	struct snapshot *snapshot = heap->snapshot;
	snapshot->object_count = heap->nodes.count;
	link_vec_sort(&heap->links, compare_leading_u64);
	struct graph_extent extent = { 0, (uint32_t)heap->nodes.count, heap->links.count, heap->values.size };
	for (uint32_t node = 0; node < heap->nodes.count; node = block_end(heap, node))
		extent.block_count++;

	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(PART_ALL);
	assert_ok(builder.sink.begin(&builder.sink, snapshot, &extent));
	struct block block = { .address = FIRST_ADDRESS };
	for (size_t next_link = 0; block.index < extent.block_count;)
		send_block(heap, &builder.sink, &block, &next_link);
	assert_ok(graph_builder_finish(&builder));

	node_vec_deinit(&heap->nodes);
	link_vec_deinit(&heap->links);
	buffer_deinit(&heap->values);
	free(heap);
	return snapshot;
}
