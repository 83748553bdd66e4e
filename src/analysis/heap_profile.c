#include "analysis/heap_profile.h"

#include "analysis/census.h"
#include "base/big_array.h"

static uint32_t add_frame(struct profile *profile, const struct holder_tree *tree, uint32_t holder)
{
	const char *field = holder_field_of(tree, holder);
	if (holder_is_root(tree, holder))
		return profile_add_frame(profile, &(struct frame){ .function = field, .assembly = "" }, "");
	AUTO(drop_memory)
	char *name = xasprintf("%s%s%s", field, *field ? ": " : "", holder_type_of(tree, holder)->name);
	return profile_add_frame(profile, &(struct frame){ .function = name, .assembly = "" }, "");
}

static struct error *take_census(const struct snapshot *snapshot, struct holder_tree *tree, struct census *ret)
{
	AUTO(assigned_heap_deinit) struct assigned_heap heap = { 0 };
	TRY(assigned_heap_init(&heap, snapshot));
	return census_take(tree, &heap, NULL, ret);
}

struct error *heap_profile_create(const struct snapshot *snapshot, struct profile **ret)
{
	AUTO(holder_tree_deinit) struct holder_tree tree = { 0 };
	AUTO(census_deinit) struct census census = { 0 };
	AUTO(drop_big_array) uint32_t *stacks = NULL; // by holder
	TRY(take_census(snapshot, &tree, &census));
	TRY(BIG_ARRAY_CREATE(&stacks, tree.count));

	static const enum cost costs[] = { COST_LIVE_COUNT, COST_LIVE_BYTES };
	struct profile *profile = profile_create(costs, ARRAY_LENGTH(costs));
	profile->process_name = string_pool_add(&profile->strings, snapshot->process.name);
	profile->pid = snapshot->process.pid;
	profile->started_at = snapshot->taken_at;
	VEC_FOR_EACH (warning, &snapshot->warnings)
		profile_warn(profile, "%s", *warning);
	for (uint32_t holder = 0; holder < tree.count; holder++) {
		const struct tally *own = &census.own[holder];
		uint32_t caller = holder_is_root(&tree, holder) ? STACK_NONE : stacks[tree.holders[holder].parent];
		stacks[holder] = profile_add_stack(profile, caller, add_frame(profile, &tree, holder));
		if (own->count)
			profile_add_sample(
				profile,
				&(struct profile_sample){ .stack = stacks[holder], .thread = PROFILE_NO_THREAD },
				(uint64_t[]){ own->count, own->bytes });
	}
	*ret = profile;
	return NULL;
}
