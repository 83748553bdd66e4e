#include "cli/view/snapshot_shelf.h"

#include <stdatomic.h>

#include "analysis/preparation.h"
#include "analysis/reference_costs.h"
#include "base/big_array.h"
#include "base/budget_guard.h"
#include "base/thread.h"
#include "cli/terminal.h"
#include "query/refs.h"

#define MOST_IDLE 3
#define ROOM_FOR_EACH_OBJECT 128 // for another snapshot of that size, and what is worked out from it
// The types whose reference trees are prepared. A tree of a lesser cost is quick enough when it is asked for.
#define MOST_COSTLY_TYPES 16
#define LEAST_COST 1000000

struct shelved {
	struct snapshot *snapshot;

	// How far the preparer has come. No other thread uses these.
	unsigned steps;
	uint64_t compared_with; // the number of the memo of the baseline that was last prepared for
	bool knows_costly_types;
	struct text_vec costly_types;
	size_t trees, compared_trees; // two for each of those: alone, and against that baseline
};

struct snapshot_shelf {
	struct shelf *shelf;
	struct budget_guard guard; // of the preparer
	atomic_bool is_closing;

	pthread_mutex_t lock; // for the rest
	pthread_t preparer;
	bool has_preparer, is_preparing; // the first is until it is joined
	bool has_news;                   // a snapshot was borrowed since the preparer last looked
};

// Each prepare_ function does one piece of work, or gives false if it has none left. A piece that fails or has no room
// is left to the question that needs it.

static bool has_room_to_prepare(const struct shelved *item)
{
	return big_array_room() / PREPARED_BYTES_PER_OBJECT > item->snapshot->graph.node_count;
}

static bool prepare_next_step(struct shelf *shelf, size_t rank)
{
	AUTO(loan_deinit) struct loan loan = loan_of_recent(shelf, rank);
	struct shelved *item = loan.item;
	if (!item || item->steps == preparation_step_count)
		return false;
	if (has_room_to_prepare(item))
		error_discard(prepare_step(item->snapshot, item->steps));
	item->steps++;
	return true;
}

/** @baseline may be NULL. */
static bool prepare_next_tree(struct shelved *item, const struct snapshot *baseline)
{
	if (!item->knows_costly_types && has_room_to_prepare(item))
		error_discard(find_costly_types(item->snapshot, LEAST_COST, MOST_COSTLY_TYPES, &item->costly_types));
	item->knows_costly_types = true;

	size_t *done = baseline ? &item->compared_trees : &item->trees;
	if (*done == 2 * item->costly_types.count)
		return false;
	if (has_room_to_prepare(item))
		error_discard(refs_prepare(item->snapshot, baseline, item->costly_types.items[*done / 2], *done % 2));
	++*done;
	return true;
}

static bool prepare_comparison_of(struct shelved *later, const struct snapshot *earlier)
{
	if (later->compared_with == memo_number(earlier->memo))
		return false;
	later->compared_with = memo_number(earlier->memo);
	later->compared_trees = 0;
	if (has_room_to_prepare(later))
		error_discard(prepare_comparison(earlier, later->snapshot));
	return true;
}

static bool prepare_next(struct shelf *shelf)
{
	if (prepare_next_step(shelf, 0) || prepare_next_step(shelf, 1))
		return true;
	AUTO(loan_deinit) struct loan last_loan = loan_of_recent(shelf, 0), other_loan = loan_of_recent(shelf, 1);
	struct shelved *last = last_loan.item, *other = other_loan.item;
	// They are the same if a question has come between the two loans.
	if (!last || !other || last == other)
		return last && prepare_next_tree(last, NULL);
	bool last_is_later = last->snapshot->taken_at >= other->snapshot->taken_at;
	struct shelved *later = last_is_later ? last : other;
	const struct snapshot *earlier = (last_is_later ? other : last)->snapshot;
	return prepare_comparison_of(later, earlier) || prepare_next_tree(last, NULL) ||
	       prepare_next_tree(later, earlier);
}

/** If there is none, the preparer has to end. */
static bool take_news(struct snapshot_shelf *snapshots)
{
	pthread_mutex_lock(&snapshots->lock);
	bool has_news = snapshots->is_preparing = snapshots->has_news;
	snapshots->has_news = false;
	pthread_mutex_unlock(&snapshots->lock);
	return has_news;
}

static void *keep_preparing(void *context)
{
	struct snapshot_shelf *snapshots = context;
	budget_guard_set(&snapshots->guard);
	while (take_news(snapshots))
		while (!snapshots->is_closing && prepare_next(snapshots->shelf))
			;
	return NULL;
}

/** Without the thread, first questions only take longer. */
static void start_preparing(struct snapshot_shelf *snapshots)
{
	pthread_mutex_lock(&snapshots->lock);
	snapshots->has_news = true;
	if (!snapshots->is_preparing) {
		if (snapshots->has_preparer)
			pthread_join(snapshots->preparer, NULL);
		snapshots->is_preparing = snapshots->has_preparer =
			!error_discard(thread_start(&snapshots->preparer, keep_preparing, snapshots));
	}
	pthread_mutex_unlock(&snapshots->lock);
}

static struct error *check_still_open(struct budget_guard *guard)
{
	bool is_closing = CONTAINER_OF(guard, struct snapshot_shelf, guard)->is_closing;
	return is_closing ? error_create(ERROR_TIMEOUT, "no more questions will come") : NULL;
}

static bool may_stay(const void *oldest, size_t idle)
{
	const struct shelved *item = oldest;
	return idle < MOST_IDLE && big_array_room() / ROOM_FOR_EACH_OBJECT > item->snapshot->graph.node_count;
}

struct snapshot_shelf *snapshot_shelf_create(void)
{
	struct snapshot_shelf *snapshots = xcalloc(1, sizeof(*snapshots));
	*snapshots = (struct snapshot_shelf){ .shelf = shelf_create(may_stay),
					      .guard = { check_still_open },
					      .lock = PTHREAD_MUTEX_INITIALIZER };
	return snapshots;
}

void snapshot_shelf_destroy(struct snapshot_shelf *snapshots)
{
	if (!snapshots)
		return;
	snapshots->is_closing = true;
	if (snapshots->has_preparer)
		pthread_join(snapshots->preparer, NULL);
	shelf_destroy(snapshots->shelf);
	free(snapshots);
}

struct order {
	const char *argument;
	const struct capture_options *options;
};

static void tell(const char *doing)
{
	terminal_progress("%s", doing);
}

static struct error *load(const void *context, void **ret)
{
	const struct order *order = context;
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(order->argument, order->options, &source));
	// Others may wait for it, so it goes on even if the request that began it is given up.
	struct budget_guard *guard = budget_guard_current();
	budget_guard_set(NULL);
	struct snapshot *snapshot = NULL;
	struct error *error = source_load(source, SOURCE_LAST, PART_ALL, &snapshot);
	budget_guard_set(guard);
	TRY(error);
	snapshot->memo = memo_create(tell);
	struct shelved *item = *ret = xcalloc(1, sizeof(*item));
	item->snapshot = snapshot;
	return NULL;
}

static void destroy(void *context)
{
	struct shelved *item = context;
	snapshot_destroy(item->snapshot);
	text_vec_deinit(&item->costly_types);
	free(item);
}

struct error *snapshot_shelf_borrow(struct snapshot_shelf *snapshots, const char *argument,
				    const struct capture_options *options, struct loan *loan, struct snapshot **ret)
{
	const struct order order = { argument, options };
	TRY(loan_init(loan, snapshots->shelf, argument, "", &(struct loader){ load, destroy, &order }));
	*ret = ((const struct shelved *)loan->item)->snapshot;
	start_preparing(snapshots);
	return NULL;
}
