// Immediate dominators by Lengauer and Tarjan's algorithm, run on the shared objects only.
//
// Most objects have one referrer, which is then their dominator. The others are *joins*, listed in order of number.
// The semidominator of a join J is the lowest of its parent and, for each extra edge from U to J:
//   - U, if U is lower than J;
//   - otherwise the nearest common ancestor of U and J, and the semidominators of U's ancestors that are higher than J.
// An ancestor that is no join has its parent for a semidominator, which adds nothing to the common ancestor. And of
// all common ancestors, the highest U has the lowest. So most edges cost one comparison, and only those that leave
// the subtree of a higher join go through the algorithm's forest.
//
// Semi-NCA would be shorter, but is quadratic on a long list whose items are also in an array.
#include "analysis/depth_first.h"
#include "base/big_array.h"
#include "base/bitset.h"
#include "base/prefetch.h"

#define PREFETCH_DISTANCE 128

/** Join 0 is the start of the search, so 0 also serves as "none". */
struct join {
	uint32_t number;
	uint32_t semi;     // a number
	uint32_t ancestor; // the nearest join above it, until the forest's paths are compressed
	uint32_t best;     // the join with the lowest `semi` from this one up to, but not including, `ancestor`
};

/** What is needed only once or twice for each join, kept apart so that the forest is dense. */
struct join_notes {
	// In each union, the first member is done with before the second is set.
	union {
		uint32_t last_source; // the highest number with an extra edge to it
		uint32_t same_dominator_as;
	};
	union {
		bool is_entered; // some extra edge comes from outside the objects that hang from it alone
		uint32_t next_waiting;
	};
	union {
		uint32_t stand_in; // the nearest join at or above it that is entered
		uint32_t first_waiting;
	};
};

struct solver {
	struct depth_first *search;
	uint32_t *join_above; // by number: the nearest join at or above it
	uint32_t *ancestor;   // by number: the search tree, with compressed paths

	uint32_t *rank;         // by word of `shared`: how many bits come before it
	uint32_t *join_of_rank; // by the rank of a shared node

	uint32_t join_count;
	struct join *joins;
	struct join_notes *notes;
	uint32_t *source_start, *sources; // by join, as sparse rows: the higher joins whose subtrees refer to it
};

static void solver_deinit(struct solver *solver)
{
	big_array_destroy(solver->rank);
	big_array_destroy(solver->join_of_rank);
	big_array_destroy(solver->joins);
	big_array_destroy(solver->notes);
	big_array_destroy(solver->source_start);
	big_array_destroy(solver->sources);
}

static inline uint32_t rank_of(const struct solver *solver, uint32_t node)
{
	uint64_t earlier = solver->search->shared[node / 64] & (((uint64_t)1 << node % 64) - 1);
	return solver->rank[node / 64] + (uint32_t)__builtin_popcountll(earlier);
}

PREFETCHER void prefetch_rank(const struct solver *solver, uint32_t node)
{
	__builtin_prefetch(&solver->search->shared[node / 64]);
	__builtin_prefetch(&solver->rank[node / 64]);
}

static struct error *list_joins(struct solver *solver, uint32_t node_count)
{
	const struct depth_first *search = solver->search;
	TRY(BIG_ARRAY_CREATE(&solver->rank, bitset_words(node_count)));
	uint32_t shared_count = 0;
	for (size_t word = 0; word < bitset_words(node_count); word++) {
		solver->rank[word] = shared_count;
		shared_count += (uint32_t)__builtin_popcountll(search->shared[word]);
	}
	solver->join_count = shared_count + 1;
	TRY(BIG_ARRAY_CREATE(&solver->join_of_rank, shared_count));
	TRY(BIG_ARRAY_CREATE(&solver->joins, solver->join_count));
	TRY(BIG_ARRAY_CREATE(&solver->notes, solver->join_count));

	uint32_t *join_above = solver->join_above, next = 1;
	join_above[0] = 0;
	for (uint32_t number = 1, count = search->count; number < count; number++) {
		uint32_t parent = search->parent[number], node = search->node[number];
		if (count - number > PREFETCH_DISTANCE)
			prefetch_rank(solver, search->node[number + PREFETCH_DISTANCE]);
		join_above[number] = join_above[parent];
		if (!bitset_has(search->shared, node))
			continue;
		solver->joins[next] = (struct join){ number, parent, join_above[parent], next };
		solver->join_of_rank[rank_of(solver, node)] = next;
		join_above[number] = next++;
	}
	return NULL;
}

/** Each step needs what the one before has fetched. */
PREFETCHER void prefetch_extra_edges(const struct solver *solver, const struct extra_edge *next)
{
	prefetch_rank(solver, next[PREFETCH_DISTANCE].to);
	__builtin_prefetch(&solver->join_of_rank[rank_of(solver, next[PREFETCH_DISTANCE / 2].to)]);
	uint32_t join = solver->join_of_rank[rank_of(solver, next[PREFETCH_DISTANCE / 8].to)];
	__builtin_prefetch(&solver->joins[join]);
	__builtin_prefetch(&solver->notes[join]);
}

/** Settles the edges that need no forest, and keeps the others, now from join to join. */
static void settle_simple_edges(struct solver *solver)
{
	struct depth_first *search = solver->search;
	size_t kept = 0;
	for (size_t i = 0, count = search->extra_count; i < count; i++) {
		struct extra_edge edge = search->extras[i];
		if (count - i > PREFETCH_DISTANCE)
			prefetch_extra_edges(solver, &search->extras[i]);
		uint32_t from = solver->join_above[edge.from], to = solver->join_of_rank[rank_of(solver, edge.to)];
		if (from == to) // such as from an order back to its customer
			continue;
		struct join *join = &solver->joins[to];
		struct join_notes *notes = &solver->notes[to];
		notes->is_entered = true;
		if (edge.from < join->number)
			join->semi = MIN(join->semi, edge.from);
		else
			notes->last_source = MAX(notes->last_source, edge.from);
		if (from > to)
			search->extras[kept++] = (struct extra_edge){ from, to };
	}
	search->extra_count = kept;
}

/** A join that is never entered is as good as none, which settles many more edges. Indexes the rest by target. */
static struct error *index_hard_edges(struct solver *solver)
{
	struct depth_first *search = solver->search;
	struct join_notes *notes = solver->notes;
	for (uint32_t i = 1; i < solver->join_count; i++)
		notes[i].stand_in = notes[i].is_entered ? i : notes[solver->joins[i].ancestor].stand_in;

	TRY(BIG_ARRAY_CREATE(&solver->source_start, solver->join_count + 1));
	size_t kept = 0;
	for (size_t i = 0, count = search->extra_count; i < count; i++) {
		struct extra_edge edge = { notes[search->extras[i].from].stand_in, search->extras[i].to };
		if (edge.from > edge.to) {
			search->extras[kept++] = edge;
			solver->source_start[edge.to]++;
		}
	}
	for (uint32_t i = 1; i <= solver->join_count; i++) {
		solver->source_start[i] += solver->source_start[i - 1];
		notes[i - 1].first_waiting = 0;
	}
	TRY(BIG_ARRAY_CREATE(&solver->sources, kept));
	for (size_t i = 0; i < kept; i++)
		solver->sources[--solver->source_start[search->extras[i].to]] = search->extras[i].from;
	return NULL;
}

/** The nearest of @number and its ancestors that is at most @limit. Limits must never rise from call to call. */
static inline uint32_t climb_to(uint32_t *ancestor, uint32_t number, uint32_t limit)
{
	for (; number > limit; number = ancestor[number])
		if (ancestor[number] > limit)
			ancestor[number] = ancestor[ancestor[number]];
	return number;
}

static void lower_to_common_ancestors(struct solver *solver)
{
	const struct depth_first *search = solver->search;
	memcpy(solver->ancestor, search->parent, search->count * sizeof(*search->parent));
	for (uint32_t index = solver->join_count - 1; index; index--) {
		struct join *join = &solver->joins[index];
		if (index > PREFETCH_DISTANCE)
			__builtin_prefetch(&solver->ancestor[solver->notes[index - PREFETCH_DISTANCE / 8].last_source]);
		if (solver->notes[index].last_source) {
			uint32_t common = climb_to(solver->ancestor, solver->notes[index].last_source, join->number);
			join->semi = MIN(join->semi, common);
		}
	}
}

/** Of @start and the joins above it, down to @lowest: the one with the lowest `semi`. @lowest must never rise. */
static inline uint32_t best_on_path(struct join *joins, uint32_t start, uint32_t lowest)
{
	uint32_t best = start;
	for (uint32_t at = start; at >= lowest; at = joins[at].ancestor) {
		struct join *join = &joins[at];
		if (join->ancestor >= lowest) { // path halving, which needs no stack
			const struct join *above = &joins[join->ancestor];
			if (joins[above->best].semi < joins[join->best].semi)
				join->best = above->best;
			join->ancestor = above->ancestor;
		}
		if (joins[join->best].semi < joins[best].semi)
			best = join->best;
	}
	return best;
}

static void find_semidominator(struct solver *solver, uint32_t index)
{
	struct join *joins = solver->joins, *join = &joins[index];
	for (uint32_t i = solver->source_start[index]; i < solver->source_start[index + 1]; i++) {
		uint32_t best = best_on_path(joins, solver->sources[i], index + 1);
		join->semi = MIN(join->semi, joins[best].semi);
	}
}

PREFETCHER void prefetch_sources(const struct solver *solver, uint32_t index)
{
	for (uint32_t i = solver->source_start[index]; i < solver->source_start[index + 1]; i++)
		__builtin_prefetch(&solver->joins[solver->sources[i]]);
}

static void solve(struct solver *solver)
{
	struct join *joins = solver->joins;
	struct join_notes *notes = solver->notes;
	for (uint32_t index = solver->join_count - 1; index; index--) {
		if (index > PREFETCH_DISTANCE)
			prefetch_sources(solver, index - PREFETCH_DISTANCE / 8);
		find_semidominator(solver, index);
		// A join waits until all joins between it and its semidominator have theirs.
		struct join_notes *last_needed = &notes[solver->join_above[joins[index].semi] + 1];
		notes[index].next_waiting = last_needed->first_waiting;
		last_needed->first_waiting = index;
		for (uint32_t waiting = notes[index].first_waiting; waiting; waiting = notes[waiting].next_waiting) {
			uint32_t best = best_on_path(joins, waiting, index);
			notes[waiting].same_dominator_as = joins[best].semi < joins[waiting].semi ? best : 0;
		}
	}
	uint32_t *dominator = solver->search->parent;
	for (uint32_t index = 1; index < solver->join_count; index++) {
		uint32_t same = notes[index].same_dominator_as;
		dominator[joins[index].number] = same ? dominator[joins[same].number] : joins[index].semi;
	}
}

struct error *depth_first_find_dominators(struct depth_first *search, uint32_t node_count, uint32_t *scratch,
					  uint32_t *more_scratch)
{
	AUTO(solver_deinit)
	struct solver solver = { .search = search, .join_above = scratch, .ancestor = more_scratch };
	TRY(list_joins(&solver, node_count));
	settle_simple_edges(&solver);
	drop_big_array(&solver.join_of_rank);
	TRY(index_hard_edges(&solver));
	drop_big_array(&search->extras);
	search->extra_count = 0;
	big_array_set_aside(solver.notes, search->count * sizeof(*solver.ancestor));
	lower_to_common_ancestors(&solver);
	solve(&solver);
	return NULL;
}
