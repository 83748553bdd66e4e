#include "analysis/growth.h"

#include "analysis/paths.h"
#include "base/big_array.h"
#include "base/bitset.h"

#define SIZE_FRACTION 100   // a holder is large if it has this part of the live heap
#define SUBJECT_FRACTION 10 // the user's type names a leak if it accounts for this part

struct blame {
	struct growth *growth;
	enum growth_test test;
	int64_t least_size;
	unsigned count;
	int64_t times[TREND_MOST_SAMPLES];
	struct census pending[TREND_MOST_SAMPLES]; // at first each holder's own; then with what was passed up to it
	uint32_t *heaviest;                        // by holder: the child that passed up most, or 0
};

static void blame_deinit(struct blame *blame)
{
	for (unsigned i = 0; i < TREND_MOST_SAMPLES; i++)
		census_deinit(&blame->pending[i]);
	big_array_destroy(blame->heaviest);
}

static struct error *add_census(struct blame *blame, const struct sample *sample, const struct sample *last)
{
	blame->times[blame->count] = sample->taken_at;
	return census_align(blame->growth->tree, &sample->census, &last->census, &blame->pending[blame->count++]);
}

static struct error *align_censuses(struct blame *blame, const struct sample *samples, unsigned count)
{
	const struct sample *last = &samples[count - 1];
	if (blame->test == GROWTH_SIZE) {
		TRY(add_census(blame, &(struct sample){ .taken_at = last->taken_at }, last));
		TRY(add_census(blame, last, last));
		// Spare capacity does not grow, but it is large.
		struct census *census = &blame->pending[1];
		for (uint32_t holder = 0; holder < census->holder_count; holder++)
			census->own[holder].used = census->own[holder].bytes;
		return NULL;
	}
	for (unsigned i = 0; i < count; i++)
		TRY(add_census(blame, &samples[i], last));
	return NULL;
}

static struct trend trend_of(const struct blame *blame, uint32_t holder)
{
	struct trend trend = { .count = blame->count };
	for (unsigned i = 0; i < blame->count; i++) {
		trend.times[i] = blame->times[i];
		trend.held[i] = blame->pending[i].own[holder];
	}
	return trend;
}

struct extent {
	uint64_t first, last; // the used bytes at and below a holder
	int64_t in_pairs;     // the growth of those children that gain about one object for each that it gains
};

static int64_t count_change(const struct blame *blame, uint32_t holder)
{
	return (int64_t)(blame->pending[blame->count - 1].own[holder].count - blame->pending[0].own[holder].count);
}

/** New objects explain a holder's growth if they would at the average size, or if they bring what else is new. */
static bool count_explains_growth(const struct blame *blame, uint32_t holder, struct extent extent)
{
	uint64_t count = blame->pending[blame->count - 1].own[holder].count;
	if (count_change(blame, holder) <= 0 || count < 2)
		return false;
	unsigned rises = 0;
	for (unsigned i = 1; i < blame->count; i++)
		rises += blame->pending[i].own[holder].count > blame->pending[i - 1].own[holder].count;
	if (blame->test == GROWTH_STEADY && 2 * rises < blame->count - 1)
		return false;
	double at_average = (double)count_change(blame, holder) * (double)extent.last / (double)count;
	return 4 * MAX(at_average, (double)extent.in_pairs) >= (double)extent.last - (double)extent.first;
}

static struct error *mark_multiplying(struct blame *blame)
{
	const struct holder_tree *tree = blame->growth->tree;
	AUTO(drop_big_array) struct extent *extents = NULL;
	TRY(BIG_ARRAY_CREATE(&extents, tree->count));
	uint64_t live_bytes = 0;
	for (uint32_t holder = tree->count; holder-- > 0;) {
		struct extent *extent = &extents[holder];
		extent->first += blame->pending[0].own[holder].used;
		extent->last += blame->pending[blame->count - 1].own[holder].used;
		if (holder_is_root(tree, holder)) {
			live_bytes += extent->last;
			continue;
		}
		uint32_t parent = tree->holders[holder].parent;
		extents[parent].first += extent->first;
		extents[parent].last += extent->last;
		if (!count_explains_growth(blame, holder, *extent))
			continue;
		bitset_add(blame->growth->multiplies, holder);
		if (count_change(blame, holder) <= 2 * count_change(blame, parent))
			extents[parent].in_pairs += (int64_t)(extent->last - extent->first);
	}
	blame->least_size = (int64_t)(live_bytes / SIZE_FRACTION);
	return NULL;
}

bool growth_multiplies(const struct growth *growth, uint32_t holder)
{
	return holder < growth->holder_count && bitset_has(growth->multiplies, holder);
}

/** Objects that multiply are their own holder only where one field has them all, as with a linked list. */
static bool can_be_blamed(const struct growth *growth, uint32_t holder, bool multiplies)
{
	const struct holder_tree *tree = growth->tree;
	if (holder_is_root(tree, holder))
		return true;
	if (tree->holders[holder].inside)
		return false;
	return !multiplies ||
	       (!holder_is_element(tree, holder) && !growth_multiplies(growth, tree->holders[holder].parent));
}

uint32_t growth_site_of(const struct growth *growth, uint32_t holder)
{
	for (bool multiplies = true; !can_be_blamed(growth, holder, multiplies);) {
		holder = growth->tree->holders[holder].parent;
		multiplies = growth_multiplies(growth, holder);
	}
	return holder;
}

/** Down the way of most growth: the first of the user's types to multiply, or else of any, or else the way's end. */
static uint32_t choose_subject(const struct blame *blame, uint32_t holder)
{
	const struct growth *growth = blame->growth;
	const struct holder_tree *tree = growth->tree;
	int64_t least = growth->passed[holder] / SUBJECT_FRACTION;
	uint32_t first_multiplying = HOLDER_NONE;
	for (;; holder = blame->heaviest[holder]) {
		if (growth_multiplies(growth, holder) && !tree->holders[holder].inside) {
			const struct holder_type *type = holder_type_of(tree, holder);
			if (type->rank == RANK_USER && growth->passed[holder] >= least)
				return holder;
			if (first_multiplying == HOLDER_NONE && !type->is_delegate)
				first_multiplying = holder;
		}
		if (!blame->heaviest[holder])
			return first_multiplying == HOLDER_NONE ? holder : first_multiplying;
	}
}

/** The framework's own pools and tables take a while to settle under a new load. */
static bool is_framework_settling(const struct blame *blame, uint32_t holder, const struct trend *trend)
{
	const struct holder_tree *tree = blame->growth->tree;
	return trend_is_slight(trend) && !holder_is_users(tree, holder) &&
	       holder_type_of(tree, choose_subject(blame, holder))->rank != RANK_USER;
}

static bool passes_test(const struct blame *blame, uint32_t holder, const struct trend *trend)
{
	if (blame->test == GROWTH_STEADY)
		return trend_keeps_growing(trend) && !is_framework_settling(blame, holder, trend);
	if (blame->test == GROWTH_NET)
		return trend_has_grown(trend);
	return trend_growth(trend) > blame->least_size;
}

static void pass_up(struct blame *blame, uint32_t holder)
{
	const struct growth *growth = blame->growth;
	uint32_t parent = growth->tree->holders[holder].parent;
	for (unsigned i = 0; i < blame->count; i++)
		tally_add(&blame->pending[i].own[parent], &blame->pending[i].own[holder]);
	uint32_t *heaviest = &blame->heaviest[parent];
	if (growth->passed[holder] > (*heaviest ? growth->passed[*heaviest] : 0))
		*heaviest = holder;
}

static int compare_growers(const void *left, const void *right)
{
	const struct grower *a = left, *b = right;
	int64_t a_growth = trend_growth(&a->trend), b_growth = trend_growth(&b->trend);
	return a_growth != b_growth ? COMPARE(b_growth, a_growth) : COMPARE(a->holder, b->holder);
}

static void list_growers(struct blame *blame)
{
	struct growth *growth = blame->growth;
	for (uint32_t holder = growth->holder_count; holder-- > 0;) {
		struct trend trend = trend_of(blame, holder);
		growth->passed[holder] = trend_growth(&trend);
		if (can_be_blamed(growth, holder, growth_multiplies(growth, holder)) &&
		    passes_test(blame, holder, &trend))
			grower_vec_push(&growth->growers,
					(struct grower){ holder, choose_subject(blame, holder), trend });
		else if (!holder_is_root(growth->tree, holder))
			pass_up(blame, holder);
	}
	grower_vec_sort(&growth->growers, compare_growers);
}

static void map_growers(struct growth *growth)
{
	memset(growth->grower_of, 0xff, growth->holder_count * sizeof(*growth->grower_of));
	for (uint32_t i = 0; i < growth->growers.count; i++)
		growth->grower_of[growth->growers.items[i].holder] = i;
	for (uint32_t holder = 0; holder < growth->holder_count; holder++)
		if (growth->grower_of[holder] == GROWER_NONE && !holder_is_root(growth->tree, holder))
			growth->grower_of[holder] = growth->grower_of[growth->tree->holders[holder].parent];
}

struct error *growth_find(struct growth *growth, const struct holder_tree *tree, const struct sample *samples,
			  unsigned sample_count, enum growth_test test)
{
	*growth = (struct growth){ .tree = tree, .holder_count = tree->count };
	AUTO(blame_deinit) struct blame blame = { .growth = growth, .test = test };
	TRY(BIG_ARRAY_CREATE(&growth->grower_of, tree->count));
	TRY(BIG_ARRAY_CREATE(&growth->passed, tree->count));
	TRY(BIG_ARRAY_CREATE(&growth->multiplies, bitset_words(tree->count)));
	TRY(BIG_ARRAY_CREATE(&blame.heaviest, tree->count));
	TRY(align_censuses(&blame, samples, sample_count));
	TRY(mark_multiplying(&blame));
	list_growers(&blame);
	map_growers(growth);
	return NULL;
}

void growth_deinit(struct growth *growth)
{
	grower_vec_deinit(&growth->growers);
	drop_big_array(&growth->grower_of);
	drop_big_array(&growth->passed);
	drop_big_array(&growth->multiplies);
}
