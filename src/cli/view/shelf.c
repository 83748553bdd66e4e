#include "cli/view/shelf.h"

#include <stdatomic.h>

#include "analysis/preparation.h"
#include "analysis/reference_costs.h"
#include "base/big_array.h"
#include "base/budget_guard.h"
#include "base/thread.h"
#include "cli/terminal.h"
#include "cli/view/files.h"
#include "query/refs.h"

#define MOST_IDLE 3
#define ROOM_FOR_EACH_OBJECT 128 // for another snapshot of that size, and what is worked out from it
// The types whose reference trees are prepared. A tree of a lesser cost is quick enough when it is asked for.
#define MOST_COSTLY_TYPES 16
#define LEAST_COST 1000000

struct entry {
	char *key;
	struct snapshot *snapshot; // NULL while it loads
	unsigned borrowers;
	unsigned prepared_steps;
	uint64_t compared_with; // the number of the memo of the baseline that was last prepared for
	bool knows_costly_types;
	struct text_vec costly_types;
	size_t prepared_trees, compared_trees; // two for each of those: alone, and against that baseline
	struct entry *next;                    // was borrowed less recently
};

struct shelf {
	pthread_mutex_t lock;
	pthread_cond_t load_ended;
	struct entry *first;

	pthread_t preparer;
	bool has_preparer, is_preparing; // the first is until it is joined
	struct budget_guard guard;       // of the preparer
	atomic_bool is_closing;
};

static struct error *check_still_open(struct budget_guard *guard)
{
	bool is_closing = CONTAINER_OF(guard, struct shelf, guard)->is_closing;
	return is_closing ? error_create(ERROR_TIMEOUT, "no more questions will come") : NULL;
}

static bool has_room_to_prepare(const struct entry *entry)
{
	return big_array_room() / PREPARED_BYTES_PER_OBJECT > entry->snapshot->graph.node_count;
}

/** With the lock held, which it gives up meanwhile. A step that fails is left to the question that needs it. */
static void prepare(struct shelf *shelf, struct entry *entry, struct entry *baseline)
{
	unsigned step = baseline ? 0 : entry->prepared_steps++;
	entry->borrowers++;
	if (baseline) {
		baseline->borrowers++;
		entry->compared_with = memo_number(baseline->snapshot->memo);
		entry->compared_trees = 0;
	}
	pthread_mutex_unlock(&shelf->lock);
	if (has_room_to_prepare(entry))
		error_discard(baseline ? prepare_comparison(baseline->snapshot, entry->snapshot)
				       : prepare_step(entry->snapshot, step));
	pthread_mutex_lock(&shelf->lock);
	entry->borrowers--;
	if (baseline)
		baseline->borrowers--;
}

static struct error *prepare_tree_of(struct entry *entry, const struct entry *baseline, size_t tree)
{
	if (!entry->knows_costly_types)
		return find_costly_types(entry->snapshot, LEAST_COST, MOST_COSTLY_TYPES, &entry->costly_types);
	return refs_prepare(entry->snapshot, baseline ? baseline->snapshot : NULL, entry->costly_types.items[tree / 2],
			    tree % 2);
}

/** As prepare(), for the next reference tree, or false if none is left. The first time, it chooses the types instead.
 */
static bool prepare_tree(struct shelf *shelf, struct entry *entry, struct entry *baseline)
{
	size_t *count = baseline ? &entry->compared_trees : &entry->prepared_trees;
	if (entry->knows_costly_types && *count == 2 * entry->costly_types.count)
		return false;
	entry->borrowers++;
	if (baseline)
		baseline->borrowers++;
	pthread_mutex_unlock(&shelf->lock);
	if (has_room_to_prepare(entry))
		error_discard(prepare_tree_of(entry, baseline, *count));
	pthread_mutex_lock(&shelf->lock);
	*count += entry->knows_costly_types;
	entry->knows_costly_types = true;
	entry->borrowers--;
	if (baseline)
		baseline->borrowers--;
	return true;
}

/** False if there is nothing to do. */
static bool prepare_next(struct shelf *shelf)
{
	struct entry *recent[2] = { NULL };
	size_t count = 0;
	for (struct entry *entry = shelf->first; entry && count < ARRAY_LENGTH(recent); entry = entry->next)
		if (entry->snapshot)
			recent[count++] = entry;
	for (size_t i = 0; i < count; i++) {
		if (recent[i]->prepared_steps < preparation_step_count) {
			prepare(shelf, recent[i], NULL);
			return true;
		}
	}
	if (count < 2)
		return count && prepare_tree(shelf, recent[0], NULL);
	bool first_is_later = recent[0]->snapshot->taken_at >= recent[1]->snapshot->taken_at;
	struct entry *later = recent[!first_is_later], *earlier = recent[first_is_later];
	if (later->compared_with == memo_number(earlier->snapshot->memo))
		return prepare_tree(shelf, recent[0], NULL) || prepare_tree(shelf, later, earlier);
	prepare(shelf, later, earlier);
	return true;
}

static void *keep_preparing(void *context)
{
	struct shelf *shelf = context;
	budget_guard_set(&shelf->guard);
	pthread_mutex_lock(&shelf->lock);
	while (!shelf->is_closing && prepare_next(shelf))
		;
	shelf->is_preparing = false;
	pthread_mutex_unlock(&shelf->lock);
	return NULL;
}

/** With the lock held. Without the thread, first questions only take longer. */
static void start_preparing(struct shelf *shelf)
{
	if (shelf->is_preparing)
		return;
	if (shelf->has_preparer)
		pthread_join(shelf->preparer, NULL);
	shelf->is_preparing = shelf->has_preparer =
		!error_discard(thread_start(&shelf->preparer, keep_preparing, shelf));
}

struct shelf *shelf_create(void)
{
	struct shelf *shelf = xcalloc(1, sizeof(*shelf));
	*shelf = (struct shelf){ .lock = PTHREAD_MUTEX_INITIALIZER,
				 .load_ended = PTHREAD_COND_INITIALIZER,
				 .guard = { check_still_open } };
	return shelf;
}

static void remove_at(struct entry **link)
{
	struct entry *entry = *link;
	*link = entry->next;
	snapshot_destroy(entry->snapshot);
	text_vec_deinit(&entry->costly_types);
	free(entry->key);
	free(entry);
}

void shelf_destroy(struct shelf *shelf)
{
	if (!shelf)
		return;
	shelf->is_closing = true;
	if (shelf->has_preparer)
		pthread_join(shelf->preparer, NULL);
	while (shelf->first)
		remove_at(&shelf->first);
	free(shelf);
}

static struct entry **find(struct shelf *shelf, const char *key)
{
	struct entry **link = &shelf->first;
	while (*link && strcmp((*link)->key, key) != 0)
		link = &(*link)->next;
	return link;
}

/** Before a load. The oldest go first. */
static void make_room(struct shelf *shelf)
{
	for (;;) {
		struct entry **oldest = NULL;
		size_t idle = 0;
		for (struct entry **link = &shelf->first; *link; link = &(*link)->next) {
			idle += !(*link)->borrowers;
			oldest = (*link)->borrowers ? oldest : link;
		}
		if (!oldest || (idle < MOST_IDLE &&
				big_array_room() / ROOM_FOR_EACH_OBJECT > (*oldest)->snapshot->graph.node_count))
			return;
		remove_at(oldest);
	}
}

static void tell(const char *doing)
{
	terminal_progress("%s", doing);
}

static struct error *load(const char *argument, const struct capture_options *options, struct snapshot **ret)
{
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(argument, options, &source));
	// Others may wait for it, so it goes on even if the request that began it is given up.
	struct budget_guard *guard = budget_guard_current();
	budget_guard_set(NULL);
	struct error *error = source_load(source, SOURCE_LAST, PART_ALL, ret);
	budget_guard_set(guard);
	if (!error)
		(*ret)->memo = memo_create(tell);
	return error;
}

/** Puts the entry for @key first, as a new one if there is none and none is being loaded. */
static struct entry *take_entry(struct shelf *shelf, const char *key)
{
	struct entry **link = NULL;
	while (*(link = find(shelf, key)) && !(*link)->snapshot)
		pthread_cond_wait(&shelf->load_ended, &shelf->lock);
	struct entry *entry = *link;
	if (entry) {
		*link = entry->next;
	} else {
		make_room(shelf);
		entry = xcalloc(1, sizeof(*entry));
		entry->key = xstrdup(key);
	}
	entry->borrowers++;
	entry->next = shelf->first;
	return shelf->first = entry;
}

struct error *shelf_borrow(struct shelf *shelf, const char *argument, const struct capture_options *options,
			   struct snapshot **ret)
{
	AUTO(buffer_deinit) struct buffer key = { 0 };
	view_append_version(&key, argument);
	buffer_append_text(&key, argument);
	pthread_mutex_lock(&shelf->lock);
	struct entry *entry = take_entry(shelf, buffer_text(&key));
	*ret = entry->snapshot;
	if (*ret)
		start_preparing(shelf);
	pthread_mutex_unlock(&shelf->lock);
	if (*ret)
		return NULL;

	struct error *error = load(argument, options, ret);
	pthread_mutex_lock(&shelf->lock);
	entry->snapshot = *ret;
	struct entry **link = find(shelf, entry->key);
	if (error && *link)
		remove_at(link);
	start_preparing(shelf);
	pthread_cond_broadcast(&shelf->load_ended);
	pthread_mutex_unlock(&shelf->lock);
	return error;
}

void shelf_give_back(struct shelf *shelf, const struct snapshot *snapshot)
{
	pthread_mutex_lock(&shelf->lock);
	for (struct entry *entry = shelf->first; entry && snapshot; entry = entry->next)
		entry->borrowers -= entry->snapshot == snapshot;
	pthread_mutex_unlock(&shelf->lock);
}
