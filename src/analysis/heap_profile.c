#include "analysis/heap_profile.h"

#include "analysis/holders.h"
#include "base/big_array.h"

struct holding {
	uint64_t count, bytes;
	uint32_t stack;
};

static uint32_t add_frame(struct profile *profile, const struct holder_tree *tree, uint32_t holder)
{
	const char *field = holder_field_of(tree, holder);
	if (holder_is_root(tree, holder))
		return profile_add_frame(profile, &(struct frame){ .function = field, .assembly = "" }, "");
	AUTO(drop_memory)
	char *name = xasprintf("%s%s%s", field, *field ? ": " : "", holder_type_of(tree, holder)->name);
	return profile_add_frame(profile, &(struct frame){ .function = name, .assembly = "" }, "");
}

static struct error *measure(const struct snapshot *snapshot, struct holder_tree *tree, struct holding **ret)
{
	AUTO(spanning_tree_deinit) struct spanning_tree spanning = { 0 };
	TRY(spanning_tree_init(&spanning, snapshot));
	AUTO(drop_big_array) uint32_t *holder_of = NULL;
	TRY(BIG_ARRAY_CREATE(&holder_of, snapshot->graph.node_count));
	TRY(holder_tree_assign(tree, snapshot, &spanning, NULL, holder_of));
	TRY(BIG_ARRAY_CREATE(ret, tree->count));
	for (uint32_t i = 0; i < spanning.live_count; i++) {
		struct holding *holding = &(*ret)[holder_of[spanning.order[i]]];
		holding->count++;
		holding->bytes += snapshot_size_of(snapshot, spanning.order[i]);
	}
	return NULL;
}

struct error *heap_profile_create(const struct snapshot *snapshot, struct profile **ret)
{
	AUTO(holder_tree_deinit) struct holder_tree tree = { 0 };
	AUTO(drop_big_array) struct holding *holdings = NULL;
	TRY(measure(snapshot, &tree, &holdings));

	static const enum cost costs[] = { COST_LIVE_COUNT, COST_LIVE_BYTES };
	struct profile *profile = profile_create(costs, ARRAY_LENGTH(costs));
	profile->process_name = string_pool_add(&profile->strings, snapshot->process.name);
	profile->pid = snapshot->process.pid;
	profile->started_at = snapshot->taken_at;
	VEC_FOR_EACH (warning, &snapshot->warnings)
		profile_warn(profile, "%s", *warning);
	for (uint32_t holder = 0; holder < tree.count; holder++) {
		struct holding *holding = &holdings[holder];
		uint32_t caller =
			holder_is_root(&tree, holder) ? STACK_NONE : holdings[tree.holders[holder].parent].stack;
		holding->stack = profile_add_stack(profile, caller, add_frame(profile, &tree, holder));
		if (holding->count)
			profile_add_sample(
				profile,
				&(struct profile_sample){ .stack = holding->stack, .thread = PROFILE_NO_THREAD },
				(uint64_t[]){ holding->count, holding->bytes });
	}
	*ret = profile;
	return NULL;
}
