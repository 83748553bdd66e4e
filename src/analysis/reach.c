// A node is searched again only when it gains a set, so at most 64 times, and in practice a few. While many nodes are
// pending, all cores sweep over them in order of address. A few are followed through a queue, as along a linked list.
#include "analysis/reach.h"

#include "analysis/members.h"
#include "base/big_array.h"
#include "base/parallel.h"

#define NARROW_SETS 16
#define NODES_PER_TASK (MEMBER_WORDS_PER_TASK * 64)
#define SEEDS_PER_TASK ((size_t)1 << 16)
// The queue holds one in this many of all objects, and some more.
#define QUEUE_FRACTION 256
#define SHORTEST_QUEUE 1024

// The compiler makes a copy of such a function for each width.
#define FOR_EACH_WIDTH static inline __attribute__((always_inline))

FOR_EACH_WIDTH uint64_t sets_of(const void *sets, bool is_wide, size_t node)
{
	return is_wide ? __atomic_load_n((const uint64_t *)sets + node, __ATOMIC_SEQ_CST)
		       : __atomic_load_n((const uint16_t *)sets + node, __ATOMIC_SEQ_CST);
}

/** For a node that no other thread writes to. */
FOR_EACH_WIDTH void put_sets(void *sets, bool is_wide, size_t node, uint64_t value)
{
	if (is_wide)
		((uint64_t *)sets)[node] = value;
	else
		((uint16_t *)sets)[node] = (uint16_t)value;
}

FOR_EACH_WIDTH void add_sets(void *sets, bool is_wide, size_t node, uint64_t more)
{
	if (is_wide)
		__atomic_fetch_or((uint64_t *)sets + node, more, __ATOMIC_SEQ_CST);
	else
		__atomic_fetch_or((uint16_t *)sets + node, (uint16_t)more, __ATOMIC_SEQ_CST);
}

static size_t queue_capacity(const struct reach *reach)
{
	return reach->snapshot->graph.node_count / QUEUE_FRACTION + SHORTEST_QUEUE;
}

struct error *reach_init(struct reach *reach, const struct snapshot *snapshot)
{
	*reach = (struct reach){ .snapshot = snapshot };
	reach->is_touched = xcalloc(members_task_count(snapshot), sizeof(*reach->is_touched));
	TRY(BIG_ARRAY_CREATE(&reach->pending, bitset_words(snapshot->graph.node_count)));
	TRY(BIG_ARRAY_CREATE(&reach->queue, queue_capacity(reach)));
	return big_array_create(&reach->sets, snapshot->graph.node_count, sizeof(uint16_t));
}

void reach_deinit(struct reach *reach)
{
	drop_big_array(&reach->sets);
	drop_big_array(&reach->pending);
	drop_big_array(&reach->queue);
	free(TAKE(reach->is_touched));
}

static struct error *widen(struct reach *reach)
{
	uint32_t node_count = reach->snapshot->graph.node_count;
	uint64_t *wide = NULL;
	TRY(BIG_ARRAY_CREATE(&wide, node_count));
	FOR_EACH_MEMBER (node, reach->pending, node_count)
		wide[node] = sets_of(reach->sets, false, node);
	big_array_destroy(reach->sets);
	reach->sets = wide;
	reach->is_wide = true;
	return NULL;
}

struct seeding {
	const struct reach *reach;
	const uint32_t *nodes;
	size_t count;
	uint64_t sets;
};

static struct error *seed_part(void *context, unsigned worker, size_t task)
{
	(void)worker;
	const struct seeding seeding = *(const struct seeding *)context;
	const struct reach reach = *seeding.reach;
	for (size_t i = task * SEEDS_PER_TASK, end = MIN(i + SEEDS_PER_TASK, seeding.count); i < end;) {
		uint32_t word = seeding.nodes[i] / 64;
		uint64_t bits = 0;
		for (uint32_t node; i < end && (node = seeding.nodes[i]) / 64 == word; i++) {
			put_sets(reach.sets, reach.is_wide, node,
				 sets_of(reach.sets, reach.is_wide, node) | seeding.sets);
			bits |= (uint64_t)1 << node % 64;
		}
		__atomic_fetch_or(&reach.pending[word], bits, __ATOMIC_RELAXED);
	}
	return NULL;
}

struct error *reach_add_set(struct reach *reach, const uint32_t *nodes, size_t count, uint64_t reached_by)
{
	if (reach->set_count == NARROW_SETS && !reach->is_wide)
		TRY(widen(reach));
	struct seeding seeding = { reach, nodes, count, reached_by | (uint64_t)1 << reach->set_count++ };
	return parallel_for((count + SEEDS_PER_TASK - 1) / SEEDS_PER_TASK, seed_part, &seeding);
}

/** Follows the references of the nodes in @bits, which were pending in @word, and of those there that gain by it. */
FOR_EACH_WIDTH void sweep_word(const struct reach *reach, bool is_wide, size_t word, uint64_t bits)
{
	const uint32_t *start = reach->snapshot->graph.edge_start, *targets = reach->snapshot->graph.edge_target;
	uint64_t *pending = reach->pending;
	void *all_sets = reach->sets;
	while (bits) {
		size_t node = word * 64 + (size_t)__builtin_ctzll(bits);
		bits &= bits - 1;
		uint64_t sets = sets_of(all_sets, is_wide, node);
		for (uint32_t edge = start[node], end = start[node + 1]; edge < end; edge++) {
			uint32_t target = targets[edge];
			if (!(sets & ~sets_of(all_sets, is_wide, target)))
				continue;
			// First the sets, then the bit: whoever takes the bit after this then sees them.
			add_sets(all_sets, is_wide, target, sets);
			uint64_t bit = (uint64_t)1 << target % 64;
			if (target / 64 == word)
				bits |= bit;
			else if (!(__atomic_load_n(&pending[target / 64], __ATOMIC_SEQ_CST) & bit))
				__atomic_fetch_or(&pending[target / 64], bit, __ATOMIC_SEQ_CST);
		}
	}
}

static struct error *sweep_part(void *context, unsigned worker, size_t task)
{
	(void)worker;
	const struct reach *reach = context;
	size_t first = task * MEMBER_WORDS_PER_TASK;
	size_t end = MIN(first + MEMBER_WORDS_PER_TASK, bitset_words(reach->snapshot->graph.node_count));
	bool is_touched = reach->is_touched[task];
	for (size_t word = first; word < end;) {
		if (!__atomic_load_n(&reach->pending[word], __ATOMIC_RELAXED)) {
			word++;
			continue;
		}
		uint64_t bits = __atomic_exchange_n(&reach->pending[word], 0, __ATOMIC_SEQ_CST);
		if (reach->is_wide)
			sweep_word(reach, true, word, bits);
		else
			sweep_word(reach, false, word, bits);
		is_touched = true;
		// References often lead a short way back, where the data is still in the cache.
		word -= word > first;
	}
	reach->is_touched[task] = is_touched;
	return NULL;
}

/** Tells whether the search is over. It gives up when more nodes are pending than the queue, a ring, has room for. */
static bool follow_queue(const struct reach *reach)
{
	const struct graph *graph = &reach->snapshot->graph;
	size_t capacity = queue_capacity(reach), head = 0, tail = 0;
	FOR_EACH_MEMBER (node, reach->pending, graph->node_count) {
		reach->queue[tail++] = node;
		if (tail == capacity)
			return false;
	}
	while (head != tail) {
		uint32_t node = reach->queue[head];
		uint64_t sets = sets_of(reach->sets, reach->is_wide, node);
		for (uint32_t edge = graph->edge_start[node], end = graph->edge_start[node + 1]; edge < end; edge++) {
			uint32_t target = graph->edge_target[edge];
			uint64_t had = sets_of(reach->sets, reach->is_wide, target);
			if (!(sets & ~had))
				continue;
			put_sets(reach->sets, reach->is_wide, target, had | sets);
			if (bitset_has(reach->pending, target))
				continue;
			bitset_add(reach->pending, target);
			reach->queue[tail] = target;
			tail = tail + 1 == capacity ? 0 : tail + 1;
			if (tail == head)
				return false;
		}
		reach->pending[node / 64] &= ~((uint64_t)1 << node % 64);
		reach->is_touched[node / NODES_PER_TASK] = true;
		head = head + 1 == capacity ? 0 : head + 1;
	}
	return true;
}

/** Eight sums for each object, one for each byte of its sets, in place of up to 64. */
struct sums {
	uint64_t by_byte[8][256];
};

struct summing {
	const struct reach *reach;
	struct sums *of_worker;
};

FOR_EACH_WIDTH void sum_nodes(const struct reach *reach, bool is_wide, size_t node, size_t end, struct sums *sums)
{
	const struct snapshot *snapshot = reach->snapshot;
	const uint32_t *type_of = snapshot->graph.type, *length = snapshot->graph.length;
	const struct type *types = snapshot->types.items;
	void *all_sets = reach->sets;
	for (; node < end; node++) {
		uint64_t sets = sets_of(all_sets, is_wide, node);
		if (!sets)
			continue;
		put_sets(all_sets, is_wide, node, 0);
		uint64_t size = type_object_size(&types[type_of[node]], length[node]);
		for (unsigned i = 0; sets; i++, sets >>= 8)
			sums->by_byte[i][sets & 0xff] += size;
	}
}

static struct error *sum_part(void *context, unsigned worker, size_t task)
{
	const struct summing *summing = context;
	const struct reach *reach = summing->reach;
	size_t first = task * NODES_PER_TASK, end = MIN(first + NODES_PER_TASK, reach->snapshot->graph.node_count);
	if (!reach->is_touched[task])
		return NULL;
	reach->is_touched[task] = false;
	if (reach->is_wide)
		sum_nodes(reach, true, first, end, &summing->of_worker[worker]);
	else
		sum_nodes(reach, false, first, end, &summing->of_worker[worker]);
	return NULL;
}

struct error *reach_measure(struct reach *reach, uint64_t bytes[REACH_SETS])
{
	size_t task_count = members_task_count(reach->snapshot);
	while (!follow_queue(reach))
		TRY(parallel_for(task_count, sweep_part, reach));
	AUTO(drop_memory) struct sums *sums = xcalloc(parallel_workers(), sizeof(*sums));
	TRY(parallel_for(task_count, sum_part, &(struct summing){ reach, sums }));
	memset(bytes, 0, REACH_SETS * sizeof(*bytes));
	for (unsigned worker = 0; worker < parallel_workers(); worker++)
		for (unsigned set = 0; set < reach->set_count; set++)
			for (unsigned value = 0; value < 256; value++)
				bytes[set] += value >> set % 8 & 1 ? sums[worker].by_byte[set / 8][value] : 0;
	reach->set_count = 0;
	return NULL;
}
