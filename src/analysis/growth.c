#include "analysis/growth.h"

#include "analysis/connections.h"
#include "analysis/holder_names.h"
#include "analysis/keepers.h"
#include "base/big_array.h"
#include "base/bitset.h"

#define SIZE_FRACTION 100   // a holder is large if it has this part of the live heap
#define SUBJECT_FRACTION 10 // the user's type names a leak if it accounts for this part
#define POOL_ALLOWANCE (16 * TREND_LARGE_GROWTH)
#define DEEPEST_IN_POOL 6
#define DEEP_IN_FRAMEWORK 8
#define ENOUGH_SAMPLES 6
#define PER_THREAD_SLACK 1.125

struct blame {
	struct growth *growth;
	enum growth_test test;
	int64_t least_size;
	unsigned count;
	int64_t times[TREND_MOST_SAMPLES];
	struct census pending[TREND_MOST_SAMPLES]; // at first each holder's own; then with what was passed up to it
	uint32_t *heaviest;                        // by holder: the child that passed up most, or 0
	uint64_t *per_thread; // a bitset, by holder: a thread static that grows only with the number of threads
	int64_t *new_objects; // by type: the change in their number, in the whole heap
	int64_t heap_growth, new_sockets;
	int64_t new_connections; // that follow the load
};

static void blame_deinit(struct blame *blame)
{
	for (unsigned i = 0; i < TREND_MOST_SAMPLES; i++)
		census_deinit(&blame->pending[i]);
	big_array_destroy(blame->heaviest);
	big_array_destroy(blame->per_thread);
	free(blame->new_objects);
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

static void leave_out(struct blame *blame, const struct growth *explained)
{
	for (uint32_t holder = 0; holder < explained->holder_count; holder++)
		if (explained->grower_of[holder] != GROWER_NONE)
			for (unsigned i = 0; i < blame->count; i++)
				blame->pending[i].own[holder] = (struct tally){ 0 };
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

static void total_changes(struct blame *blame)
{
	const struct holder_tree *tree = blame->growth->tree;
	blame->new_objects = xcalloc(tree->types.count + 1, sizeof(*blame->new_objects));
	for (uint32_t holder = 0; holder < tree->count; holder++) {
		if (holder_is_root(tree, holder))
			continue;
		blame->new_objects[tree->holders[holder].type] += count_change(blame, holder);
		blame->heap_growth += (int64_t)(blame->pending[blame->count - 1].own[holder].used -
						blame->pending[0].own[holder].used);
		blame->new_sockets += (int64_t)(blame->pending[blame->count - 1].own[holder].sockets -
						blame->pending[0].own[holder].sockets);
	}
	blame->new_connections = connections_of_load(tree, blame->new_objects);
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
	// Two bursts are enough, but one newcomer does not make its collection the leak.
	if (blame->test == GROWTH_STEADY && rises < 2)
		return false;
	double at_average = (double)count_change(blame, holder) * (double)extent.last / (double)count;
	return 4 * MAX(at_average, (double)extent.in_pairs) >= (double)extent.last - (double)extent.first;
}

static bool is_per_thread(const struct blame *blame, uint32_t holder, struct extent extent)
{
	const struct holder_tree *tree = blame->growth->tree;
	if (tree->holders[holder].depth != 1 || holder_root_kind(tree, holder) != ROOT_THREAD_STATIC)
		return false;
	double before = (double)blame->pending[0].own[holder].count;
	double now = (double)blame->pending[blame->count - 1].own[holder].count;
	return (double)extent.last * before <= (double)extent.first * now * PER_THREAD_SLACK;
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
		if (is_per_thread(blame, holder, *extent))
			bitset_add(blame->per_thread, holder);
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

/** A pool fills up to the most that was in use at a time, whoever has the shortest path to it. */
static bool is_pool_settling(const struct holder_tree *tree, uint32_t holder, const struct trend *trend)
{
	if (trend_growth(trend) >= POOL_ALLOWANCE)
		return false;
	for (unsigned steps = 0; steps < DEEPEST_IN_POOL && !holder_is_root(tree, holder); steps++) {
		const struct holder_type *type = holder_type_of(tree, holder);
		if (type->rank == RANK_USER || type->known->mechanism == MECHANISM_POOL)
			return type->rank != RANK_USER;
		holder = tree->holders[holder].parent;
	}
	return false;
}

/**
 * Requests that borrow some of a catalogue's objects may have the shortest paths to them. As fewer are borrowed, the
 * field that has had them all along seems to gain some, though there are no more of their type than before.
 */
static bool only_gets_objects_back(const struct blame *blame, uint32_t holder, const struct trend *trend)
{
	const struct holder_tree *tree = blame->growth->tree;
	if (!growth_multiplies(blame->growth, holder) || tree->holders[holder].first_detour != LINK_NONE ||
	    tree->holders[holder].depth <= 1 || holder_is_element(tree, holder) ||
	    growth_multiplies(blame->growth, tree->holders[holder].parent))
		return false;
	return trend_growth(trend) < TREND_LARGE_GROWTH && blame->new_objects[tree->holders[holder].type] <= 0;
}

/** Requests in flight make paths come and go. Then the heap as a whole does not bear out a holder's small growth. */
static bool may_be_traffic(const struct blame *blame, uint32_t subject, const struct trend *trend)
{
	const struct holder *objects = &blame->growth->tree->holders[subject];
	if (!objects->inside && blame->new_objects[objects->type] < TREND_MANY_ITEMS)
		return true;
	return blame->heap_growth <= 0 && trend_count_rises(trend) < trend->count - 1;
}

/** A field of the user's may lead to a whole engine, far inside which small growth is no more theirs than elsewhere. */
static bool is_near_users_field(const struct holder_tree *tree, uint32_t holder)
{
	uint32_t field = holder_find_users_field(tree, holder);
	return field != HOLDER_NONE && tree->holders[holder].depth - tree->holders[field].depth <= DEEP_IN_FRAMEWORK;
}

/** Whether it is the user's own collection, and not a library's that a field of theirs leads to. */
static bool is_filled_by_user(const struct holder_tree *tree, uint32_t holder)
{
	uint32_t field = holder_find_users_field(tree, holder);
	while (field != HOLDER_NONE && holder > field && holder_type_of(tree, holder)->rank == RANK_COLLECTION)
		holder = tree->holders[holder].parent;
	return holder == field && holder_type_of(tree, holder)->rank == RANK_COLLECTION;
}

/** The thread pool adds threads under load, each with its statics. Threads that do leak are counted elsewhere. */
static bool comes_with_threads(const struct blame *blame, uint32_t holder, const struct trend *trend)
{
	return bitset_has(blame->per_thread, holder) && trend_growth(trend) < POOL_ALLOWANCE;
}

/** It keeps nothing alive. Its slots are for keys that another holder has, or that no GC has collected yet. */
static bool is_weak_table(const struct holder_tree *tree, uint32_t holder)
{
	return !holder_is_root(tree, holder) && holder_type_of(tree, holder)->known->mechanism == MECHANISM_WEAK_TABLE;
}

/** The framework's own pools and tables take a while to settle under a new load, and do so in fits and starts. */
static bool is_framework_settling(const struct blame *blame, uint32_t holder, const struct trend *trend,
				  enum trend_shape shape)
{
	const struct holder_tree *tree = blame->growth->tree;
	uint32_t subject = choose_subject(blame, holder);
	if (comes_with_threads(blame, holder, trend) || is_weak_table(tree, holder))
		return true;
	if (holder_type_of(tree, subject)->rank == RANK_USER)
		return false;
	if (is_pool_settling(tree, holder, trend))
		return true;
	uint32_t site = MAX(holder, growth_site_of(blame->growth, subject));
	return trend_growth(trend) < TREND_LARGE_GROWTH && !is_near_users_field(tree, site) &&
	       (shape != TREND_STEADY || trend_is_slight(trend) || may_be_traffic(blame, subject, trend));
}

/** A server has many paths to its requests in flight, of which one may well rise three or four times by chance. */
static bool may_be_chance(const struct blame *blame, uint32_t holder, const struct trend *trend)
{
	const struct holder_tree *tree = blame->growth->tree;
	if (trend->count >= ENOUGH_SAMPLES || trend_growth(trend) >= POOL_ALLOWANCE ||
	    is_near_users_field(tree, holder) || (keeper_find(tree, holder).keeper && !trend_is_slight(trend)))
		return false;
	uint32_t subject = choose_subject(blame, holder);
	if (holder_type_of(tree, subject)->rank == RANK_USER && trend_rises_evenly(trend) &&
	    blame->new_objects[tree->holders[subject].type] >= TREND_MANY_ITEMS)
		return false;
	// Small paths of the framework's objects are so many that one may even rise evenly.
	if (trend_growth(trend) < TREND_LARGE_GROWTH)
		return tree->holders[holder].depth > DEEP_IN_FRAMEWORK / 2;
	return tree->holders[holder].depth > DEEP_IN_FRAMEWORK && !trend_rises_evenly(trend);
}

/** Collections that fill up to their limits, each in its own time, may add up to steady growth above them. */
static bool is_sum_of_others(const struct blame *blame, uint32_t holder, const struct trend *trend)
{
	if (trend_growth(trend) >= TREND_LARGE_GROWTH || trend_rises_evenly(trend))
		return false;
	return growth_site_of(blame->growth, choose_subject(blame, holder)) > holder;
}

/** A process runs out of sockets long before their objects are much memory. */
static bool gathers_sockets(const struct blame *blame, const struct trend *trend)
{
	uint64_t sockets[TREND_MOST_SAMPLES] = { 0 };
	for (unsigned i = 0; i < trend->count; i++)
		sockets[i] = trend->held[i].sockets;
	// Connections that only move from one path to another are no more than before.
	return 2 * blame->new_sockets >= (int64_t)(sockets[trend->count - 1] - sockets[0]) && trend_growth(trend) > 0 &&
	       trend_count_keeps_rising(trend->times, sockets, trend->count);
}

/** Connections grow in number while the load does, or while it is more than the machine can serve. */
static bool follows_load(const struct blame *blame, uint32_t holder, const struct trend *trend)
{
	const struct holder_tree *tree = blame->growth->tree;
	if (trend->held[trend->count - 1].sockets <= trend->held[0].sockets || blame->new_connections <= 0 ||
	    4 * blame->new_connections < 3 * blame->new_sockets || trend_growth(trend) <= 0 ||
	    trend_growth(trend) >= POOL_ALLOWANCE)
		return false;
	uint32_t subject = choose_subject(blame, holder);
	return holder_type_of(tree, subject)->rank != RANK_USER && !is_filled_by_user(tree, holder);
}

/** Lists @holder if it passes the test. */
static bool try_to_blame(struct blame *blame, uint32_t holder, const struct trend *trend)
{
	enum trend_shape shape = trend_shape_of(trend);
	bool is_load = follows_load(blame, holder, trend);
	if (shape > TREND_UNDECIDED &&
	    (is_load || may_be_chance(blame, holder, trend) || is_sum_of_others(blame, holder, trend)))
		shape = TREND_UNDECIDED;
	bool is_open = shape >= TREND_UNDECIDED && (!is_framework_settling(blame, holder, trend, shape) ||
						    (is_load && gathers_sockets(blame, trend)));
	bool passes = blame->test == GROWTH_STEADY
			      ? (is_open && shape >= TREND_STEPS) || (!is_load && gathers_sockets(blame, trend))
		      : blame->test == GROWTH_NET ? shape != TREND_FLAT
						  : trend_growth(trend) > blame->least_size;
	if (passes)
		grower_vec_push(&blame->growth->growers, (struct grower){ holder, choose_subject(blame, holder), *trend,
									  is_open && blame->test == GROWTH_NET });
	return passes;
}

static void note_fall(struct growth *growth, uint32_t holder, const struct trend *trend)
{
	// The holders above the noisiest one fall with it, by a little more.
	int64_t fall = trend_largest_fall(trend);
	if (fall > growth->largest_fall + growth->largest_fall / 4) {
		growth->noisiest = holder;
		growth->largest_fall = fall;
	}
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

/** What a pool or chance explains must not be held against the holders above. */
static bool is_excused(const struct blame *blame, uint32_t holder, const struct trend *trend)
{
	const struct growth *growth = blame->growth;
	if (blame->test != GROWTH_STEADY)
		return false;
	if (comes_with_threads(blame, holder, trend) || is_weak_table(growth->tree, holder))
		return true;
	if (holder_type_of(growth->tree, holder)->known->mechanism == MECHANISM_POOL)
		return is_framework_settling(blame, holder, trend, TREND_STEADY);
	return trend_shape_of(trend) > TREND_UNDECIDED && may_be_chance(blame, holder, trend) &&
	       can_be_blamed(growth, holder, growth_multiplies(growth, holder));
}

static void list_growers(struct blame *blame)
{
	struct growth *growth = blame->growth;
	for (uint32_t holder = growth->holder_count; holder-- > 0;) {
		struct trend trend = trend_of(blame, holder);
		if (blame->test != GROWTH_SIZE && only_gets_objects_back(blame, holder, &trend))
			continue;
		growth->passed[holder] = trend_growth(&trend);
		if (can_be_blamed(growth, holder, growth_multiplies(growth, holder))) {
			note_fall(growth, holder, &trend);
			if (try_to_blame(blame, holder, &trend))
				continue;
		}
		if (!holder_is_root(growth->tree, holder) && !is_excused(blame, holder, &trend))
			pass_up(blame, holder);
	}
	grower_vec_sort(&growth->growers, compare_growers);
}

/** Goes up from objects that come and go to the holder that has them. */
static uint32_t find_lasting_holder(const struct holder_tree *tree, uint32_t holder, const struct sample *samples,
				    unsigned count)
{
	for (; !holder_is_root(tree, holder); holder = tree->holders[holder].parent) {
		uint32_t parent = tree->holders[holder].parent;
		bool lasts = !tree->holders[holder].inside && !holder_is_element(tree, holder);
		for (unsigned i = 1; i < count; i++)
			lasts &= census_count_of(&samples[i].census, parent) >=
				 census_count_of(&samples[i - 1].census, parent);
		if (lasts)
			break;
	}
	return holder;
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
			  unsigned sample_count, enum growth_test test, const struct growth *explained)
{
	*growth = (struct growth){ .tree = tree, .holder_count = tree->count };
	AUTO(blame_deinit) struct blame blame = { .growth = growth, .test = test };
	TRY(BIG_ARRAY_CREATE(&growth->grower_of, tree->count));
	TRY(BIG_ARRAY_CREATE(&growth->passed, tree->count));
	TRY(BIG_ARRAY_CREATE(&growth->multiplies, bitset_words(tree->count)));
	TRY(BIG_ARRAY_CREATE(&blame.heaviest, tree->count));
	TRY(BIG_ARRAY_CREATE(&blame.per_thread, bitset_words(tree->count)));
	TRY(align_censuses(&blame, samples, sample_count));
	total_changes(&blame);
	if (explained)
		leave_out(&blame, explained);
	TRY(mark_multiplying(&blame));
	list_growers(&blame);
	map_growers(growth);
	if (growth->largest_fall)
		growth->noisiest = find_lasting_holder(tree, growth->noisiest, samples, sample_count);
	return NULL;
}

void growth_deinit(struct growth *growth)
{
	grower_vec_deinit(&growth->growers);
	drop_big_array(&growth->grower_of);
	drop_big_array(&growth->passed);
	drop_big_array(&growth->multiplies);
}
