#include "cli/view/shelf.h"

#include <pthread.h>

#include "base/big_array.h"
#include "base/budget_guard.h"
#include "cli/view/files.h"

#define MOST_IDLE 3
#define ROOM_FOR_EACH_OBJECT 128 // for another snapshot of that size, and what is worked out from it

struct entry {
	char *key;
	struct snapshot *snapshot; // NULL while it loads
	unsigned borrowers;
	struct entry *next; // was borrowed less recently
};

struct shelf {
	pthread_mutex_t lock;
	pthread_cond_t load_ended;
	struct entry *first;
};

struct shelf *shelf_create(void)
{
	struct shelf *shelf = xcalloc(1, sizeof(*shelf));
	*shelf = (struct shelf){ .lock = PTHREAD_MUTEX_INITIALIZER, .load_ended = PTHREAD_COND_INITIALIZER };
	return shelf;
}

static void remove_at(struct entry **link)
{
	struct entry *entry = *link;
	*link = entry->next;
	snapshot_destroy(entry->snapshot);
	free(entry->key);
	free(entry);
}

void shelf_destroy(struct shelf *shelf)
{
	while (shelf && shelf->first)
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

static struct error *load(const char *argument, const struct capture_options *options, struct snapshot **ret)
{
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(argument, options, &source));
	// Others may wait for it, so it goes on even if the request that began it is given up.
	struct budget_guard *guard = budget_guard_current();
	budget_guard_set(NULL);
	struct error *error = source_load(source, SOURCE_LAST, PART_ALL, ret);
	budget_guard_set(guard);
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
	pthread_mutex_unlock(&shelf->lock);
	if (*ret)
		return NULL;

	struct error *error = load(argument, options, ret);
	pthread_mutex_lock(&shelf->lock);
	entry->snapshot = *ret;
	struct entry **link = find(shelf, entry->key);
	if (error && *link)
		remove_at(link);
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
