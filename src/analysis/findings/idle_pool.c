// Buffers that a pool of the framework keeps after a burst. One that is rented is not in its pool.
#include "analysis/findings/significance.h"

static const struct {
	const char *name, *advice;
} pools[POOL_KIND_COUNT] = {
	[POOL_SHARED_ARRAYS] = { "ArrayPool.Shared", "They will be reused, and full GCs let go of those that stay "
						     "idle. To keep less, rent smaller arrays, or rent the large ones "
						     "from an ArrayPool.Create with a low maxArraysPerBucket." },
	[POOL_OWN_ARRAYS] = { "A pool from ArrayPool.Create",
			      "They will be reused, but this pool never shrinks. To keep less, lower its "
			      "maxArrayLength or maxArraysPerBucket." },
	[POOL_KESTREL] = { "Kestrel's memory pool",
			   "They will be reused, but before .NET 10 this pool never shrinks. To keep less, lower "
			   "Kestrel's MaxConcurrentConnections, or the MaxReadBufferSize of its socket transport." },
};

struct idle {
	uint64_t bytes;
	uint32_t fullest; // the holder with most bytes
};

/** By holder: the pool that it is part of. The caller frees it. */
static uint8_t *find_pools(const struct holder_tree *tree)
{
	uint8_t *pool_of = xcalloc((size_t)tree->count + 1, sizeof(*pool_of));
	for (uint32_t holder = 0; holder < tree->count; holder++) {
		if (holder_is_root(tree, holder))
			continue;
		const struct holder_type *type = holder_type_of(tree, holder);
		// An array that is returned without being cleared still refers to the user's objects.
		bool is_users = type->rank == RANK_USER && type->shape != SHAPE_ARRAY;
		pool_of[holder] = type->known->pool ?: is_users ? POOL_NONE : pool_of[tree->holders[holder].parent];
	}
	return pool_of;
}

static void count_idle(const struct inspection *inspection, struct idle idle[POOL_KIND_COUNT])
{
	const struct holder_tree *tree = &inspection->history->tree;
	const struct census *census = inspection->census;
	AUTO(drop_memory) uint8_t *pool_of = find_pools(tree);
	for (uint32_t holder = 0; holder < census->holder_count; holder++) {
		if (!pool_of[holder] || holder_type_of(tree, holder)->shape != SHAPE_ARRAY)
			continue;
		struct idle *pool = &idle[pool_of[holder]];
		if (!pool->bytes || census->own[holder].bytes > census->own[pool->fullest].bytes)
			pool->fullest = holder;
		pool->bytes += census->own[holder].bytes;
	}
}

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	struct idle idle[POOL_KIND_COUNT] = { 0 };
	count_idle(inspection, idle);
	for (enum known_pool pool = POOL_NONE + 1; pool < POOL_KIND_COUNT; pool++)
		notes[0] += idle[pool].bytes;
	return NULL;
}

static bool is_about(const struct inspection *inspection, const struct finding *finding, enum known_pool pool)
{
	const struct holder_tree *tree = &inspection->history->tree;
	if (!finding->holders.count)
		return false;
	VEC_FOR_EACH (step, &finding->holders.items[0].path.steps)
		VEC_FOR_EACH (type, &tree->types)
			if (type->name == step->type && type->known->pool == pool)
				return true;
	return false;
}

/** A pool that is large, or that has filled, is this finding. False if it keeps filling, which is a leak. */
static bool replace_suspects(struct inspection *inspection, enum known_pool pool)
{
	struct diagnosis *diagnosis = inspection->diagnosis;
	VEC_FOR_EACH (finding, &diagnosis->findings)
		if (finding->class == CLASS_LEAK && is_about(inspection, finding, pool))
			return false;
	struct finding_vec *lists[] = { &diagnosis->findings, &diagnosis->other_growth };
	for (size_t list = 0; list < ARRAY_LENGTH(lists); list++)
		for (size_t i = lists[list]->count; i-- > 0;)
			if (is_about(inspection, &lists[list]->items[i], pool))
				finding_vec_drop(lists[list], &lists[list]->items[i]);
	return true;
}

static void report(struct inspection *inspection, enum known_pool pool, const struct idle *idle)
{
	const struct holder_tree *tree = &inspection->history->tree;
	const struct tally *fullest = &inspection->census->own[idle->fullest];
	uint32_t top = idle->fullest;
	while (holder_type_of(tree, top)->known->pool != pool)
		top = tree->holders[top].parent;
	struct finding *finding = inspection_report(inspection, "idle-pool", CLASS_CAUSE, idle->bytes);
	finding->title = inspection_text(inspection, "%s keeps %s of idle buffers", pools[pool].name,
					 text_bytes(idle->bytes).text);
	finding->advice = pools[pool].advice;
	finding->type = holder_type_of(tree, idle->fullest)->name;
	add_share_as_evidence(inspection, finding);
	inspection_add_evidence(inspection, finding,
				"It has as many as were once in use at a time, such as %s %s of %s on average.",
				text_count(fullest->count).text, finding->type,
				text_bytes(fullest->bytes / MAX(fullest->count, 1)).text);
	inspection_add_holder(inspection, finding, top, idle->fullest);
	finding_add_text(finding, "pool", pools[pool].name);
}

static struct error *inspect(struct inspection *inspection)
{
	uint64_t lasting = lasting_note(inspection);
	if (!memory_matters(inspection, lasting))
		return NULL;
	struct idle idle[POOL_KIND_COUNT] = { 0 };
	count_idle(inspection, idle);
	for (enum known_pool pool = POOL_NONE + 1; pool < POOL_KIND_COUNT; pool++)
		if (idle[pool].bytes >= lasting / POOL_KIND_COUNT && replace_suspects(inspection, pool))
			report(inspection, pool, &idle[pool]);
	return NULL;
}

const struct inspector idle_pool_inspector = { "idle pools", NEED_SNAPSHOT, .measure = measure, .inspect = inspect };
