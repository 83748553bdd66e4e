#include "formats/bare_heap.h"

#include <strings.h>

#include "base/big_array.h"
#include "base/bitset.h"
#include "symbols/folder.h"
#include "symbols/names.h"

#define RADIX_BITS 11
#define MOST_BLOCK_EDGES ((uint32_t)1 << 20)

struct error *bare_heap_init(struct bare_heap *heap, uint64_t count, uint64_t edge_count)
{
	*heap = (struct bare_heap){ .snapshot = snapshot_create(), .count = (uint32_t)count };
	heap->snapshot->bare = true;
	if (count > GRAPH_MAX_COUNT || edge_count > GRAPH_MAX_COUNT)
		return error_unsupported("the heap has more than %u objects or references", GRAPH_MAX_COUNT);
	TRY(BIG_ARRAY_CREATE(&heap->address, count));
	TRY(BIG_ARRAY_CREATE(&heap->type, count));
	TRY(BIG_ARRAY_CREATE(&heap->length, count));
	TRY(BIG_ARRAY_CREATE(&heap->edge_start, count + 1));
	return BIG_ARRAY_CREATE(&heap->edge_target, edge_count);
}

void bare_heap_deinit(struct bare_heap *heap)
{
	snapshot_destroy(heap->snapshot);
	big_array_destroy(heap->address);
	big_array_destroy(heap->type);
	big_array_destroy(heap->length);
	big_array_destroy(heap->edge_start);
	big_array_destroy(heap->edge_target);
	big_array_destroy(heap->entry_at);
	u64_vec_deinit(&heap->dependents);
	generation_range_vec_deinit(&heap->generations);
}

static const char *assembly_of(struct string_pool *strings, const char *module_path)
{
	static const char *const suffixes[] = { ".dll", ".exe", ".ni" };
	const char *name = symbol_file_name(module_path);
	size_t length = strlen(name);
	for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
		size_t size = strlen(suffixes[i]);
		if (length > size && strncasecmp(name + length - size, suffixes[i], size) == 0)
			length -= size;
	}
	return string_pool_format(strings, "%.*s", (int)length, name);
}

uint32_t bare_heap_add_type(struct bare_heap *heap, const char *name, const char *module_path, uint32_t flags,
			    uint32_t unit)
{
	struct snapshot *snapshot = heap->snapshot;
	const char *assembly = assembly_of(&snapshot->strings, module_path);
	bool is_framework = names_is_framework(*assembly ? assembly : name) || strcmp(assembly, "mscorlib") == 0;
	size_t length = strlen(name);
	bool is_array = length > 2 && name[length - 1] == ']' && strchr("[,*", name[length - 2]);
	struct type type = {
		.name = string_pool_add(&snapshot->strings, name),
		.assembly = assembly,
		.parent = TYPE_NONE,
		.shape = is_array ? SHAPE_ARRAY : SHAPE_OBJECT,
		.flags = flags | TYPE_BARE | (is_framework ? TYPE_FRAMEWORK : 0),
		.weight = 1,
		.component_size = unit,
	};
	if (strcmp(name, "System.String") == 0)
		type.shape = SHAPE_STRING;
	type_vec_push(&snapshot->types, type);
	return (uint32_t)snapshot->types.count - 1;
}

static inline bool is_object(const struct bare_heap *heap, uint32_t entry)
{
	return entry < heap->count && heap->type[entry] != TYPE_NONE;
}

void bare_heap_add_root(struct bare_heap *heap, uint32_t entry, enum root_kind kind, const char *name,
			bool in_framework)
{
	struct snapshot *snapshot = heap->snapshot;
	if (is_object(heap, entry))
		root_vec_push(&snapshot->roots, (struct root){ .name = string_pool_add(&snapshot->strings, name),
							       .node = entry,
							       .kind = kind,
							       .in_framework = in_framework });
}

void bare_heap_add_static(struct bare_heap *heap, uint32_t entry, enum root_kind kind, const char *field)
{
	if (!is_object(heap, entry))
		return;
	// Whose field it is can only be guessed: .NET's own hold its own types, and are named by its own convention.
	bool is_conventional = starts_with(field, "s_") || starts_with(field, "t_") || starts_with(field, "<>");
	bool in_framework = is_conventional && heap->snapshot->types.items[heap->type[entry]].flags & TYPE_FRAMEWORK;
	AUTO(buffer_deinit) struct buffer name = { 0 };
	buffer_append_text(&name, kind == ROOT_THREAD_STATIC ? "thread static " : "static ");
	names_append_field(&name, field);
	bare_heap_add_root(heap, entry, kind, buffer_text(&name), in_framework);
}

static void sort_by_digit(const struct bare_heap *heap, unsigned shift, uint32_t *sorted)
{
	uint32_t next[1 << RADIX_BITS] = { 0 };
	const uint32_t mask = ARRAY_LENGTH(next) - 1;
	for (uint32_t entry = 0; entry < heap->count; entry++)
		next[heap->address[entry] >> shift & mask] += is_object(heap, entry);
	for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
		total += next[digit];
		next[digit] = total - next[digit];
	}
	for (uint32_t i = 0; i < heap->object_count; i++)
		sorted[next[heap->address[heap->entry_at[i]] >> shift & mask]++] = heap->entry_at[i];
}

struct error *bare_heap_sort(struct bare_heap *heap)
{
	TRY(BIG_ARRAY_CREATE(&heap->entry_at, heap->count));
	uint64_t differing_bits = 0;
	for (uint32_t entry = 0; entry < heap->count; entry++) {
		if (!is_object(heap, entry))
			continue;
		heap->entry_at[heap->object_count++] = entry;
		differing_bits |= heap->address[entry] ^ heap->address[heap->entry_at[0]];
	}

	// A radix sort, since qsort() would take as much memory again outside the budget.
	AUTO(drop_big_array) uint32_t *spare = NULL;
	TRY(BIG_ARRAY_CREATE(&spare, heap->object_count));
	while (differing_bits) {
		unsigned shift = (unsigned)__builtin_ctzll(differing_bits);
		differing_bits &= ~((((uint64_t)1 << RADIX_BITS) - 1) << shift);
		uint32_t *sorted = spare;
		sort_by_digit(heap, shift, sorted);
		spare = heap->entry_at;
		heap->entry_at = sorted;
	}
	drop_big_array(&spare);

	uint64_t *addresses = NULL;
	TRY(BIG_ARRAY_CREATE(&addresses, heap->object_count));
	for (uint32_t position = 0; position < heap->object_count; position++)
		addresses[position] = heap->address[heap->entry_at[position]];
	big_array_destroy(heap->address);
	heap->address = addresses;
	return NULL;
}

uint32_t bare_heap_find(const struct bare_heap *heap, uint64_t address, uint32_t *position)
{
	if (!heap->object_count)
		return NODE_NONE;
	// Most references lead nearby, so the range is widened from the last find before it is halved.
	uint64_t low = *position, high = low + 1;
	for (uint64_t step = 4; low && heap->address[low] > address; step *= 8) {
		high = low;
		low -= MIN(step, low);
	}
	for (uint64_t step = 4; high < heap->object_count && heap->address[high] <= address; step *= 8) {
		low = high;
		high = MIN(high + step, heap->object_count);
	}
	size_t below = count_at_or_below(heap->address + low, high - low, sizeof(*heap->address), address);
	*position = (uint32_t)(low + below - (below > 0));
	return heap->address[*position] == address ? heap->entry_at[*position] : NODE_NONE;
}

/** Goes through the references of one object that lead to objects: its own, then those of dependent handles. */
struct references {
	const struct bare_heap *heap;
	uint32_t entry, edge;
	size_t dependent;
	uint32_t target, slot;
};

static inline struct references references_of(const struct bare_heap *heap, uint32_t entry)
{
	const struct u64_vec *all = &heap->dependents;
	size_t before =
		entry ? count_at_or_below(all->items, all->count, sizeof(*all->items), ((uint64_t)entry << 32) - 1) : 0;
	return (struct references){
		.heap = heap, .entry = entry, .edge = heap->edge_start[entry], .dependent = before
	};
}

static inline bool references_next(struct references *cursor)
{
	const struct bare_heap *heap = cursor->heap;
	while (cursor->edge < heap->edge_start[cursor->entry + 1]) {
		cursor->target = heap->edge_target[cursor->edge++];
		if (is_object(heap, cursor->target))
			return true;
	}
	cursor->slot = SLOT_DEPENDENT_HANDLE;
	while (cursor->dependent < heap->dependents.count &&
	       heap->dependents.items[cursor->dependent] >> 32 == cursor->entry) {
		cursor->target = (uint32_t)heap->dependents.items[cursor->dependent++];
		if (is_object(heap, cursor->target))
			return true;
	}
	return false;
}

/** @pending has room for every entry. */
static void mark_from(const struct bare_heap *heap, uint32_t start, uint64_t *reached, uint32_t *pending)
{
	size_t depth = !bitset_has(reached, start);
	pending[0] = start;
	bitset_add(reached, start);
	while (depth)
		for (struct references cursor = references_of(heap, pending[--depth]); references_next(&cursor);) {
			if (!bitset_has(reached, cursor.target))
				pending[depth++] = cursor.target;
			bitset_add(reached, cursor.target);
		}
}

/** What the listed roots do not reach gets a root of its own: first what nothing refers to, then one of each cycle. */
static struct error *add_unlisted_roots(struct bare_heap *heap)
{
	AUTO(drop_big_array) uint64_t *reached = NULL, *referred_to = NULL;
	AUTO(drop_big_array) uint32_t *pending = NULL;
	TRY(BIG_ARRAY_CREATE(&reached, bitset_words(heap->count)));
	TRY(BIG_ARRAY_CREATE(&referred_to, bitset_words(heap->count)));
	TRY(BIG_ARRAY_CREATE(&pending, heap->count));
	VEC_FOR_EACH (root, &heap->snapshot->roots)
		mark_from(heap, root->node, reached, pending);
	for (uint32_t entry = 0; entry < heap->count; entry++)
		if (is_object(heap, entry) && !bitset_has(reached, entry))
			for (struct references cursor = references_of(heap, entry); references_next(&cursor);)
				bitset_add(referred_to, cursor.target);
	for (int in_cycles = 0; in_cycles < 2; in_cycles++)
		for (uint32_t entry = 0; entry < heap->count; entry++) {
			if (!is_object(heap, entry) || bitset_has(reached, entry) ||
			    (!in_cycles && bitset_has(referred_to, entry)))
				continue;
			bare_heap_add_root(heap, entry, ROOT_RUNTIME, "unlisted root", true);
			mark_from(heap, entry, reached, pending);
		}
	return NULL;
}

/**
 * The runtime keeps statics in arrays that it holds by handles. A reference from there is the static itself, and would
 * make it seem that clearing the static frees nothing.
 */
static struct error *drop_storage_of_statics(struct bare_heap *heap)
{
	const struct snapshot *snapshot = heap->snapshot;
	AUTO(drop_big_array) uint64_t *in_static = NULL, *visited = NULL;
	TRY(BIG_ARRAY_CREATE(&in_static, bitset_words(heap->count)));
	TRY(BIG_ARRAY_CREATE(&visited, bitset_words(heap->count)));
	VEC_FOR_EACH (root, &snapshot->roots)
		if (root->kind == ROOT_STATIC || root->kind == ROOT_THREAD_STATIC)
			bitset_add(in_static, root->node);
	VEC_FOR_EACH (root, &snapshot->roots) {
		if ((root->kind != ROOT_HANDLE && root->kind != ROOT_RUNTIME) || bitset_has(in_static, root->node) ||
		    bitset_has(visited, root->node) ||
		    strcmp(snapshot->types.items[heap->type[root->node]].name, "System.Object[]") != 0)
			continue;
		bitset_add(visited, root->node);
		for (uint32_t edge = heap->edge_start[root->node]; edge < heap->edge_start[root->node + 1]; edge++)
			if (is_object(heap, heap->edge_target[edge]) && bitset_has(in_static, heap->edge_target[edge]))
				heap->edge_target[edge] = NODE_NONE;
	}
	return NULL;
}

/** Cuts the sorted objects into blocks. Without a sink it only measures them. */
struct sender {
	const struct bare_heap *heap;
	struct block_sink *sink;
	const uint32_t *position_of; // by entry
	struct graph_extent extent;
	struct block block;
	struct u32_vec type, length, degree, offset, target, slot;
};

static void sender_deinit(struct sender *sender)
{
	struct u32_vec *columns[] = { &sender->type,   &sender->length, &sender->degree,
				      &sender->offset, &sender->target, &sender->slot };
	for (size_t i = 0; i < ARRAY_LENGTH(columns); i++)
		u32_vec_deinit(columns[i]);
}

static struct error *flush(struct sender *sender)
{
	struct block *block = &sender->block;
	if (!sender->type.count && !sender->target.count)
		return NULL;
	block->index = sender->extent.block_count++;
	block->first_node = sender->extent.node_count;
	block->node_count = (uint32_t)sender->type.count;
	block->edge_count = (uint32_t)sender->target.count;
	block->type = sender->type.items;
	block->length = sender->length.items;
	block->degree = sender->degree.items;
	block->word_offset = sender->offset.items;
	block->edge_target = sender->target.items;
	block->edge_slot = sender->slot.items;
	sender->extent.node_count += block->node_count;
	sender->extent.most_edges += block->edge_count;
	sender->type.count = sender->length.count = sender->degree.count = sender->offset.count = 0;
	sender->target.count = sender->slot.count = 0;
	return sender->sink ? sender->sink->put(sender->sink, 0, block) : NULL;
}

static struct error *add_object(struct sender *sender, uint32_t position)
{
	const struct bare_heap *heap = sender->heap;
	struct block *block = &sender->block;
	uint64_t address = heap->address[position];
	const struct generation_range *range = VEC_FLOOR(&heap->generations, address);
	enum generation generation = range ? range->generation : GENERATION_UNKNOWN;
	if (!sender->type.count || sender->type.count == BLOCK_MAX_NODES || address - block->address > UINT32_MAX ||
	    generation != block->generation) {
		TRY(flush(sender));
		*block = (struct block){ .address = address, .generation = generation };
	}

	uint32_t entry = heap->entry_at[position];
	u32_vec_push(&sender->type, heap->type[entry]);
	u32_vec_push(&sender->length, heap->length[entry]);
	u32_vec_push(&sender->offset, (uint32_t)(address - block->address));
	u32_vec_push(&sender->degree, 0);
	for (struct references cursor = references_of(heap, entry); references_next(&cursor);) {
		if (sender->target.count == MOST_BLOCK_EDGES)
			TRY(flush(sender));
		if (sender->degree.count)
			sender->degree.items[sender->degree.count - 1]++;
		u32_vec_push(&sender->target, sender->sink ? sender->position_of[cursor.target] : 0);
		u32_vec_push(&sender->slot, cursor.slot);
	}
	return NULL;
}

static struct error *send_objects(struct sender *sender)
{
	sender->extent = (struct graph_extent){ 0 };
	for (uint32_t position = 0; position < sender->heap->object_count; position++)
		TRY(add_object(sender, position));
	return flush(sender);
}

struct error *bare_heap_send(struct bare_heap *heap, struct block_sink *sink, struct snapshot **ret)
{
	struct snapshot *snapshot = heap->snapshot;
	u64_vec_sort(&heap->dependents, compare_leading_u64);
	if (heap->all_live)
		TRY(add_unlisted_roots(heap));
	TRY(drop_storage_of_statics(heap));

	AUTO(drop_big_array) uint32_t *position_of = NULL;
	TRY(BIG_ARRAY_CREATE(&position_of, heap->count));
	for (uint32_t position = 0; position < heap->object_count; position++) {
		uint32_t entry = heap->entry_at[position];
		const struct type *type = &snapshot->types.items[heap->type[entry]];
		position_of[entry] = position;
		snapshot->object_count += type_weight(type);
		snapshot->object_bytes += type_object_size(type, heap->length[entry]);
	}
	VEC_FOR_EACH (root, &snapshot->roots)
		root->node = position_of[root->node];

	AUTO(sender_deinit) struct sender sender = { .heap = heap, .position_of = position_of };
	TRY(send_objects(&sender));
	TRY(sink->begin(sink, snapshot, &sender.extent));
	sender.sink = sink;
	TRY(send_objects(&sender));
	*ret = TAKE(heap->snapshot);
	return NULL;
}
