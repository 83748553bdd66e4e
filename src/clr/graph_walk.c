#include "clr/graph_walk.h"

#include "base/big_array.h"
#include "base/bitset.h"
#include "base/parallel.h"
#include "clr/object_values.h"
#include "model/known_types.h"

/** A block has the objects that start within this many bytes, or this many bytes of one long array. */
#define WINDOW MIB
#define WINDOW_GROUPS (WINDOW / GROUP_BYTES)
#define WINDOW_NODES (WINDOW / (3 * WORD_SIZE) + 1)
#define PREFETCH_DISTANCE 32 // in edges
#define PREFETCH_BYTES 2048
_Static_assert(WINDOW_NODES <= BLOCK_MAX_NODES, "");

/** BIT_SBLK_FINALIZER_RUN of the runtime's syncblk.h, in the 32 bits before an object: GC.SuppressFinalize sets it. */
#define HEADER_SUPPRESSES_FINALIZER 0x40000000u

/** All that the walk needs of one type, side by side. */
struct type_plan {
	const uint32_t *references;
	uint32_t reference_count;
	uint32_t elements_per_block; // 0, unless it is an array with references
	uint32_t loader;             // the node that its instances keep alive, or NODE_NONE
	uint32_t code_pointers[2];   // their offsets in a delegate, or 0
	bool is_finalizable;
	struct values_plan values;
};

struct job {
	const struct segment *segment;
	uint64_t offset;        // of the window; or of the array that this block continues
	uint32_t first_element; // in that array; 0 for a window
};
DEFINE_VEC(job_vec, struct job);

/** Those of one block. */
struct edges {
	uint32_t *targets, *slots;
	uint64_t *addresses; // of the targets, or 0 where the target is known
	size_t count, capacity;
};

struct worker {
	struct method_table_cache cache;
	uint32_t type[WINDOW_NODES], length[WINDOW_NODES], degree[WINDOW_NODES], word_offset[WINDOW_NODES];
	struct edges edges;
	struct buffer values;
	struct map code_pointers;
	struct u32_vec unsuppressed;
};

struct walk {
	struct heap *heap;
	struct block_sink *sink;
	struct graph_walk_result *result;
	struct type_plan *plans;
	struct job_vec jobs;
	struct worker *workers;
};

static void plan_type(struct walk *walk, const struct method_table *table)
{
	struct heap *heap = walk->heap;
	const struct type *type = &heap->snapshot->types.items[table->type];
	struct type_plan *plan = &walk->plans[table->type];
	plan->references = type->references.items;
	plan->reference_count = (uint32_t)type->references.count;
	if (type->shape == SHAPE_ARRAY && plan->reference_count)
		plan->elements_per_block = (uint32_t)(WINDOW / type->component_size);
	uint64_t loader = table->loader_handle ? memory_u64(&heap->image->memory, table->loader_handle) : 0;
	plan->is_finalizable = table->is_finalizable;
	plan->loader = object_index_node(&heap->index, loader);
	size_t found = 0;
	VEC_FOR_EACH (field, &type->fields)
		if (found < ARRAY_LENGTH(plan->code_pointers) && field->kind == VALUE_POINTER &&
		    known_field_is_code_pointer(type, field))
			plan->code_pointers[found++] = field->offset;
	values_plan_init(&plan->values, type);
}

static uint32_t objects_before(const struct segment *segment, uint64_t offset)
{
	return offset < segment->size ? segment->groups[offset / GROUP_BYTES].before : segment->node_count;
}

/** Only the last object of a window can be longer than one. */
static void plan_window(struct walk *walk, const struct segment *segment, uint64_t offset)
{
	if (objects_before(segment, offset) == objects_before(segment, offset + WINDOW))
		return;
	job_vec_push(&walk->jobs, (struct job){ segment, offset, 0 });
	struct heap_object last;
	if (!object_index_find(&walk->heap->index, segment->start + MIN(offset + WINDOW, segment->size) - 1, &last))
		return;
	uint64_t step = walk->plans[last.table->type].elements_per_block;
	for (uint64_t element = step; step && element < last.length; element += step)
		job_vec_push(&walk->jobs, (struct job){ segment, last.address - segment->start, (uint32_t)element });
}

/** By value, so that the walk's own copy can stay in registers. */
static struct edges grow_edges(struct edges edges, size_t extra)
{
	edges.capacity = 2 * (edges.count + extra);
	edges.targets = xreallocarray(edges.targets, edges.capacity, sizeof(*edges.targets));
	edges.slots = xreallocarray(edges.slots, edges.capacity, sizeof(*edges.slots));
	edges.addresses = xreallocarray(edges.addresses, edges.capacity, sizeof(*edges.addresses));
	return edges;
}

static inline void reserve_edges(struct edges *edges, size_t extra)
{
	if (UNLIKELY(extra > edges->capacity - edges->count))
		*edges = grow_edges(*edges, extra);
}

static inline void add_edge(struct edges *edges, uint32_t target, uint32_t slot)
{
	reserve_edges(edges, 1);
	edges->targets[edges->count] = target;
	edges->slots[edges->count] = slot;
	edges->addresses[edges->count++] = 0;
}

/** Adds the references of @count instances or elements, which are @stride apart from @offset on. */
static inline void scan(struct edges *edges, const struct type_plan *plan, const uint8_t *object, uint64_t offset,
			uint64_t stride, uint64_t count)
{
	const uint32_t *references = plan->references;
	const uint32_t reference_count = plan->reference_count;
	reserve_edges(edges, count * reference_count);
	for (; count; count--, offset += stride) {
		for (uint32_t i = 0; i < reference_count; i++) {
			uint64_t place = offset + references[i], address = load_u64(object + place);
			edges->addresses[edges->count] = address;
			edges->slots[edges->count] = (uint32_t)MIN(place / WORD_SIZE, SLOT_FIRST_LABEL - 1);
			edges->count += address != 0;
		}
	}
}

static inline void scan_elements(struct edges *edges, const struct type_plan *plan, const uint8_t *array,
				 uint32_t first)
{
	uint32_t count = MIN(load_u32(array + OBJECT_LENGTH_AT) - first, plan->elements_per_block);
	uint64_t stride = plan->values.component_size;
	scan(edges, plan, array, plan->values.data_offset + first * stride, stride, count);
}

/** For a whole block at once, so that the waits for memory overlap. False if a reference leads to no object. */
static bool find_targets(const struct object_index *shared_index, struct edges edges)
{
	const struct object_index index = *shared_index; // so that the stores do not make it load this again
	bool found_all = true;
	for (size_t edge = 0; edge < edges.count; edge++) {
		if (edges.count - edge > PREFETCH_DISTANCE)
			object_index_prefetch(&index, edges.addresses[edge + PREFETCH_DISTANCE]);
		if (LIKELY(edges.addresses[edge]))
			edges.targets[edge] = object_index_node(&index, edges.addresses[edge]);
		found_all &= edges.targets[edge] != NODE_NONE;
	}
	return found_all;
}

/** Of the edges of the @count nodes from @first_node on. */
static void drop_dangling(struct walk *walk, struct worker *worker, uint32_t first_node, uint32_t count)
{
	struct edges *edges = &worker->edges;
	size_t edge = 0, kept = 0;
	for (uint32_t i = 0, node = first_node; i < count; i++, node++) {
		for (size_t end = edge + worker->degree[i]; edge < end; edge++) {
			if (edges->targets[edge] == NODE_NONE) {
				worker->degree[i]--;
				__atomic_fetch_or(&walk->result->dangling[node / 64], (uint64_t)1 << (node % 64),
						  __ATOMIC_RELAXED);
			} else {
				edges->targets[kept] = edges->targets[edge];
				edges->slots[kept++] = edges->slots[edge];
			}
		}
	}
	edges->count = kept;
	__atomic_store_n(&walk->result->any_dangling, true, __ATOMIC_RELAXED);
}

static inline void apply_edit(struct edges *edges, const struct edge_edit *edit, size_t first_edge)
{
	if (edit->kind == EDIT_DROP_ALL)
		edges->count = first_edge;
	if (edit->kind == EDIT_ADD)
		add_edge(edges, edit->value, edit->slot);
	for (size_t i = first_edge; edit->kind == EDIT_LABEL && i < edges->count; i++)
		if (edges->slots[i] == edit->slot)
			edges->slots[i] = edit->value;
}

static void note_code_pointers(struct worker *worker, const struct type_plan *plan, const uint8_t *delegate)
{
	for (size_t i = 0; i < ARRAY_LENGTH(plan->code_pointers) && plan->code_pointers[i]; i++)
		map_add(&worker->code_pointers, load_u64(delegate + plan->code_pointers[i]));
}

static bool suppresses_finalizer(const struct heap *heap, const struct segment *segment, uint64_t offset)
{
	// The header of a segment's first object lies before the segment, and may not have been copied.
	uint32_t header = HEADER_SUPPRESSES_FINALIZER;
	if (offset)
		header = load_u32(segment->data + offset - sizeof(header));
	else
		image_read_own(heap->image, segment->start - sizeof(header), &header, sizeof(header));
	return header & HEADER_SUPPRESSES_FINALIZER;
}

/** Fills the columns of the objects that start in the window, but for their degrees, and tells how many there are. */
static uint32_t list_objects(struct walk *walk, struct worker *worker, const struct job *job, uint32_t first_node)
{
	const struct start_group *groups = job->segment->groups + job->offset / GROUP_BYTES;
	const uint8_t *data = job->segment->data + job->offset;
	const struct type_plan *plans = walk->plans;
	uint32_t group_count = (uint32_t)MIN(WINDOW_GROUPS, (job->segment->size - job->offset) / GROUP_BYTES + 1);
	uint32_t count = 0;
	for (uint32_t group = 0; group < group_count; group++) {
		for (uint32_t starts = groups[group].starts; starts; starts &= starts - 1, count++) {
			uint32_t word = group * GROUP_WORDS + (uint32_t)__builtin_ctz(starts);
			const uint8_t *object = data + (size_t)word * WORD_SIZE;
			__builtin_prefetch(object + PREFETCH_BYTES);
			const struct cached_method_table *cached =
				method_table_cache_get(&worker->cache, &walk->heap->tables, load_u64(object));
			uint32_t type = cached->table->type;
			worker->type[count] = type;
			worker->length[count] = cached->component_size ? load_u32(object + OBJECT_LENGTH_AT) : 0;
			worker->word_offset[count] = word;
			if (UNLIKELY(plans[type].code_pointers[0]))
				note_code_pointers(worker, &plans[type], object);
			if (UNLIKELY(plans[type].is_finalizable) &&
			    !suppresses_finalizer(walk->heap, job->segment, job->offset + (uint64_t)word * WORD_SIZE))
				u32_vec_push(&worker->unsuppressed, first_node + count);
		}
	}
	return count;
}

static void list_edges(const struct walk *walk, struct worker *worker, const uint8_t *data, const struct block *block)
{
	const struct edge_edit_vec *edits = &walk->heap->edits;
	const struct type_plan *plans = walk->plans;
	const uint32_t first_node = block->first_node, count = block->node_count;
	size_t earlier =
		first_node ? count_at_or_below(edits->items, edits->count, sizeof(*edits->items), first_node - 1) : 0;
	const struct edge_edit *edit = &edits->items[earlier];
	struct edges edges = worker->edges;
	for (uint32_t i = 0; i < count; i++) {
		const struct type_plan *plan = &plans[worker->type[i]];
		const uint8_t *object = data + (size_t)worker->word_offset[i] * WORD_SIZE;
		size_t first_edge = edges.count;
		if (plan->elements_per_block)
			scan_elements(&edges, plan, object, 0);
		else
			scan(&edges, plan, object, 0, 0, 1);
		if (UNLIKELY(plan->loader != NODE_NONE))
			add_edge(&edges, plan->loader, SLOT_COLLECTIBLE_TYPE);
		for (; UNLIKELY(edit->node == first_node + i); edit++)
			apply_edit(&edges, edit, first_edge);
		worker->degree[i] = (uint32_t)(edges.count - first_edge);
	}
	worker->edges = edges;
}

static void list_values(const struct type_plan *plans, struct worker *worker, const uint8_t *data, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		values_extract(&plans[worker->type[i]].values, data + (size_t)worker->word_offset[i] * WORD_SIZE,
			       worker->length[i], &worker->values);
}

static struct error *run_job(void *context, unsigned worker_number, size_t index)
{
	struct walk *walk = context;
	struct heap *heap = walk->heap;
	struct worker *worker = &walk->workers[worker_number];
	const struct job *job = &walk->jobs.items[index];
	struct block block = { .index = (uint32_t)index,
			       .address = job->segment->start + job->offset,
			       .generation = job->segment->generation };
	worker->edges.count = worker->values.size = 0;
	struct heap_object array;
	if (!job->first_element) {
		block.first_node = job->segment->first_node + objects_before(job->segment, job->offset);
		block.node_count = list_objects(walk, worker, job, block.first_node);
		list_edges(walk, worker, job->segment->data + job->offset, &block);
		if (walk->sink->parts & PART_VALUES)
			list_values(walk->plans, worker, job->segment->data + job->offset, block.node_count);
		if (!find_targets(&heap->index, worker->edges))
			drop_dangling(walk, worker, block.first_node, block.node_count);
	} else if (heap_object_at(heap, block.address, &array)) {
		block.first_node = array.node + 1;
		scan_elements(&worker->edges, &walk->plans[array.table->type], array.data, job->first_element);
		worker->degree[0] = (uint32_t)worker->edges.count;
		if (!find_targets(&heap->index, worker->edges))
			drop_dangling(walk, worker, array.node, 1);
	}
	block.edge_count = (uint32_t)worker->edges.count;
	block.type = worker->type;
	block.length = worker->length;
	block.degree = worker->degree;
	block.word_offset = worker->word_offset;
	block.edge_target = worker->edges.targets;
	block.edge_slot = worker->edges.slots;
	block.values = worker->values.data;
	block.values_size = worker->values.size;
	return walk->sink->put(walk->sink, worker_number, &block);
}

static int compare_edits(const void *a, const void *b)
{
	const struct edge_edit *left = a;
	const struct edge_edit *right = b;
	if (left->node != right->node)
		return COMPARE(left->node, right->node);
	return left->kind != right->kind ? COMPARE(left->kind, right->kind) : COMPARE(left->value, right->value);
}

static struct graph_extent prepare(struct walk *walk)
{
	struct heap *heap = walk->heap;
	// An edit of no node stands past the end, so that the walk can always look at the next.
	edge_edit_vec_sort(&heap->edits, compare_edits);
	edge_edit_vec_push(&heap->edits, (struct edge_edit){ .node = UINT64_MAX });
	heap->edits.count--;

	bool any_collectible = false;
	VEC_FOR_EACH (table, &heap->tables.all) {
		if ((*table)->type != TYPE_NONE)
			plan_type(walk, *table);
		any_collectible |= (*table)->loader_handle != 0;
	}
	VEC_FOR_EACH (segment, &heap->index.segments)
		for (uint64_t offset = 0; offset < segment->size; offset += WINDOW)
			plan_window(walk, segment, offset);
	uint64_t extra_edges = heap->edits.count + (any_collectible ? heap->index.node_count : 0);
	return (struct graph_extent){ (uint32_t)walk->jobs.count, heap->index.node_count,
				      heap->index.reference_count + extra_edges, heap->index.most_value_bytes };
}

static void collect_code_pointers(const struct walk *walk)
{
	AUTO(map_deinit) struct map seen = { 0 };
	for (const struct worker *worker = walk->workers; worker < walk->workers + parallel_workers(); worker++) {
		for (size_t i = 0; i < worker->code_pointers.capacity; i++) {
			const struct map_slot *slot = &worker->code_pointers.slots[i];
			if (slot->used && slot->key && map_add(&seen, slot->key))
				u64_vec_push(&walk->result->code_pointers, slot->key);
		}
	}
	u64_vec_sort(&walk->result->code_pointers, compare_leading_u64);
}

static void collect_unsuppressed(const struct walk *walk)
{
	for (const struct worker *worker = walk->workers; worker < walk->workers + parallel_workers(); worker++)
		VEC_FOR_EACH (node, &worker->unsuppressed)
			u32_vec_push(&walk->result->unsuppressed, *node);
	u32_vec_sort(&walk->result->unsuppressed, compare_u32);
}

static void walk_deinit(struct walk *walk)
{
	for (struct worker *worker = walk->workers; worker < walk->workers + parallel_workers(); worker++) {
		free(worker->edges.targets);
		free(worker->edges.slots);
		free(worker->edges.addresses);
		buffer_deinit(&worker->values);
		map_deinit(&worker->code_pointers);
		u32_vec_deinit(&worker->unsuppressed);
	}
	for (size_t i = 0; i < walk->heap->snapshot->types.count; i++)
		values_plan_deinit(&walk->plans[i].values);
	job_vec_deinit(&walk->jobs);
	free(walk->workers);
	free(walk->plans);
}

struct error *graph_walk(struct heap *heap, struct snapshot *snapshot, struct block_sink *sink,
			 struct graph_walk_result *result)
{
	AUTO(walk_deinit) struct walk walk = { .heap = heap, .sink = sink, .result = result };
	walk.plans = xcalloc(heap->snapshot->types.count + 1, sizeof(*walk.plans));
	walk.workers = xcalloc(parallel_workers(), sizeof(*walk.workers));
	TRY(BIG_ARRAY_CREATE(&result->dangling, bitset_words(heap->index.node_count)));
	struct graph_extent extent = prepare(&walk);
	TRY(sink->begin(sink, snapshot, &extent));
	TRY(parallel_for(walk.jobs.count, run_job, &walk));
	collect_code_pointers(&walk);
	collect_unsuppressed(&walk);
	return NULL;
}

void graph_walk_result_deinit(struct graph_walk_result *result)
{
	drop_big_array(&result->dangling);
	u64_vec_deinit(&result->code_pointers);
	u32_vec_deinit(&result->unsuppressed);
}
