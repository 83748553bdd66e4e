#include "analysis/origin_stacks.h"

#include "analysis/stack_vote.h"
#include "base/bitset.h"

enum {
	RANK_OLD,
	RANK_NEW_STORAGE, // a collection's own array says who added to it, but not who made what was added
	RANK_NEW,
};

/** Each snapshot numbers its stacks anew, so a line is known by its name. */
struct line_names {
	const struct profile *stacks;
	struct string_pool *functions;
	uint64_t *by_stack; // or 0 if not yet known
};

static struct line_names line_names_make(const struct profile *stacks, struct origin_baseline *baseline)
{
	return (struct line_names){ stacks, &baseline->functions, xcalloc(stacks->stacks.count + 1, sizeof(uint64_t)) };
}

static void line_names_deinit(struct line_names *names)
{
	free(names->by_stack);
}

static uint64_t key_of(struct line_names *names, uint32_t stack, uint32_t holder)
{
	if (!names->by_stack[stack]) {
		uint32_t own = stack_from_own(names->stacks, stack);
		const struct frame *frame = &profile_innermost(names->stacks, own == STACK_NONE ? stack : own)->place;
		uint64_t function = string_pool_id(names->functions, frame->function, strlen(frame->function));
		names->by_stack[stack] = (function + 1) << 20 ^ frame->line;
	}
	return names->by_stack[stack] << 22 ^ holder;
}

void origin_baseline_take(struct origin_baseline *baseline, const struct assigned_heap *heap)
{
	const struct origins *origins = &heap->snapshot->origins;
	if (!origins->stacks)
		return;
	AUTO(line_names_deinit) struct line_names names = line_names_make(origins->stacks, baseline);
	VEC_FOR_EACH (origin, &origins->list) {
		if (!bitset_has(heap->spanning.live, origin->node))
			continue;
		uint32_t *id = map_entry(&baseline->ids, key_of(&names, origin->stack, heap->holder_of[origin->node]));
		if (*id == MAP_ABSENT) {
			*id = (uint32_t)baseline->bytes.count;
			u64_vec_push(&baseline->bytes, 0);
		}
		baseline->bytes.items[*id] += origin->bytes;
	}
}

void origin_baseline_deinit(struct origin_baseline *baseline)
{
	string_pool_deinit(&baseline->functions);
	map_deinit(&baseline->ids);
	u64_vec_deinit(&baseline->bytes);
}

bool suspect_grows_by(const struct growth *growth, const struct suspect *suspect, uint32_t holder)
{
	if (holder >= growth->holder_count || growth->grower_of[holder] == GROWER_NONE || growth->passed[holder] <= 0)
		return false;
	VEC_FOR_EACH (hold, &suspect->holds)
		if (growth->growers.items[growth->grower_of[holder]].holder == hold->holder)
			return true;
	return false;
}

uint32_t origin_stack_of(const struct evidence *evidence, const struct suspect *suspect)
{
	const struct assigned_heap *heap = evidence->heap;
	const struct origins *origins = &heap->snapshot->origins;
	if (!origins->stacks)
		return STACK_NONE;
	struct origin_baseline *baseline = evidence->baseline;
	AUTO(line_names_deinit) struct line_names names = line_names_make(origins->stacks, baseline);
	AUTO(drop_memory) uint64_t *seen = xcalloc(baseline->bytes.count + 1, sizeof(*seen));
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = origins->stacks };
	VEC_FOR_EACH (origin, &origins->list) {
		uint32_t holder = heap->holder_of[origin->node];
		if (!bitset_has(heap->spanning.live, origin->node) ||
		    !suspect_grows_by(evidence->growth, suspect, holder))
			continue;
		uint32_t id = map_get(&baseline->ids, key_of(&names, origin->stack, holder));
		bool is_old = evidence->test != GROWTH_SIZE && id != MAP_ABSENT &&
			      (seen[id] += origin->bytes) <= baseline->bytes.items[id];
		bool is_storage = evidence->growth->tree->holders[holder].inside;
		stack_vote_add_typed(&vote, origin->stack, heap->snapshot->graph.type[origin->node],
				     is_old       ? RANK_OLD
				     : is_storage ? RANK_NEW_STORAGE
						  : RANK_NEW,
				     (int64_t)origin->bytes);
	}
	return stack_vote_deepest(&vote);
}
