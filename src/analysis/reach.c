#include "analysis/reach.h"

#include "base/big_array.h"
#include "base/bitset.h"

struct error *reach_init(struct reach *reach, const struct snapshot *snapshot)
{
	*reach = (struct reach){ .snapshot = snapshot };
	return BIG_ARRAY_CREATE(&reach->sets, snapshot->graph.node_count);
}

void reach_deinit(struct reach *reach)
{
	drop_big_array(&reach->sets);
}

void reach_add_set(struct reach *reach, const uint32_t *nodes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		reach->sets[nodes[i]] |= (uint64_t)1 << reach->set_count;
	reach->set_count++;
}

/** A node is searched again only when it gains a set, so at most 64 times, and in practice a few. */
static struct error *spread(struct reach *reach)
{
	const struct graph *graph = &reach->snapshot->graph;
	AUTO(drop_big_array) uint32_t *queue = NULL; // a ring
	AUTO(drop_big_array) uint64_t *queued = NULL;
	size_t capacity = (size_t)graph->node_count + 1, head = 0, tail = 0;
	TRY(BIG_ARRAY_CREATE(&queue, capacity));
	TRY(BIG_ARRAY_CREATE(&queued, bitset_words(graph->node_count)));
	uint64_t *sets = reach->sets;
	for (uint32_t node = 0; node < graph->node_count; node++) {
		if (sets[node]) {
			queue[tail++] = node;
			bitset_add(queued, node);
		}
	}
	while (head != tail) {
		uint32_t node = queue[head];
		head = head + 1 == capacity ? 0 : head + 1;
		queued[node / 64] &= ~((uint64_t)1 << node % 64);
		for (uint32_t edge = graph->edge_start[node], end = graph->edge_start[node + 1]; edge < end; edge++) {
			uint32_t target = graph->edge_target[edge];
			if (!(sets[node] & ~sets[target]))
				continue;
			sets[target] |= sets[node];
			if (bitset_has(queued, target))
				continue;
			bitset_add(queued, target);
			queue[tail] = target;
			tail = tail + 1 == capacity ? 0 : tail + 1;
		}
	}
	return NULL;
}

struct error *reach_measure(struct reach *reach, uint64_t bytes[REACH_SETS])
{
	TRY(spread(reach));
	// Eight sums for each object, one for each byte of its sets, in place of up to 64.
	uint64_t by_byte[8][256] = { 0 };
	for (uint32_t node = 0; node < reach->snapshot->graph.node_count; node++) {
		uint64_t sets = reach->sets[node];
		if (!sets)
			continue;
		reach->sets[node] = 0;
		uint64_t size = snapshot_size_of(reach->snapshot, node);
		for (unsigned i = 0; sets; i++, sets >>= 8)
			by_byte[i][sets & 0xff] += size;
	}
	for (unsigned set = 0; set < REACH_SETS; set++) {
		bytes[set] = 0;
		for (unsigned value = 0; value < 256; value++)
			bytes[set] += value >> set % 8 & 1 ? by_byte[set / 8][value] : 0;
	}
	reach->set_count = 0;
	return NULL;
}
