#include "cli/view/shelf.h"

#include <pthread.h>

#include "cli/view/files.h"

struct entry {
	char *key, *version;
	void *item; // NULL while it loads
	void (*destroy)(void *item);
	unsigned borrowers;
	struct entry *next; // was borrowed less recently
};

struct shelf {
	pthread_mutex_t lock;
	pthread_cond_t load_ended;
	struct entry *first;
	shelf_policy *may_stay;
};

struct shelf *shelf_create(shelf_policy *may_stay)
{
	struct shelf *shelf = xcalloc(1, sizeof(*shelf));
	*shelf = (struct shelf){ .lock = PTHREAD_MUTEX_INITIALIZER,
				 .load_ended = PTHREAD_COND_INITIALIZER,
				 .may_stay = may_stay };
	return shelf;
}

static void remove_at(struct entry **link)
{
	struct entry *entry = *link;
	*link = entry->next;
	if (entry->item)
		entry->destroy(entry->item);
	free(entry->key);
	free(entry->version);
	free(entry);
}

void shelf_destroy(struct shelf *shelf)
{
	while (shelf && shelf->first)
		remove_at(&shelf->first);
	free(shelf);
}

static struct entry **find(struct shelf *shelf, const char *key, const char *version)
{
	struct entry **link = &shelf->first;
	while (*link && (strcmp((*link)->key, key) != 0 || strcmp((*link)->version, version) != 0))
		link = &(*link)->next;
	return link;
}

/** Before @key is loaded: its older versions go, and then the oldest of the others. */
static void make_room(struct shelf *shelf, const char *key)
{
	for (;;) {
		struct entry **oldest = NULL, **outdated = NULL;
		size_t idle = 0;
		for (struct entry **link = &shelf->first; *link; link = &(*link)->next) {
			if ((*link)->borrowers)
				continue;
			idle++;
			oldest = link;
			if (strcmp((*link)->key, key) == 0)
				outdated = link;
		}
		if (!oldest || (!outdated && shelf->may_stay((*oldest)->item, idle)))
			return;
		remove_at(outdated ?: oldest);
	}
}

/** Puts the entry first, as a new one if there is none and none is being loaded. */
static struct entry *take_entry(struct shelf *shelf, const char *key, const char *version)
{
	struct entry **link = NULL;
	while (*(link = find(shelf, key, version)) && !(*link)->item)
		pthread_cond_wait(&shelf->load_ended, &shelf->lock);
	struct entry *entry = *link;
	if (entry) {
		*link = entry->next;
	} else {
		make_room(shelf, key);
		entry = xcalloc(1, sizeof(*entry));
		*entry = (struct entry){ .key = xstrdup(key), .version = xstrdup(version) };
	}
	entry->borrowers++;
	entry->next = shelf->first;
	return shelf->first = entry;
}

static struct error *borrow(struct shelf *shelf, const char *key, const char *version, const struct loader *loader,
			    void **ret)
{
	pthread_mutex_lock(&shelf->lock);
	struct entry *entry = take_entry(shelf, key, version);
	*ret = entry->item;
	pthread_mutex_unlock(&shelf->lock);
	if (*ret)
		return NULL;

	struct error *error = loader->load(loader->context, ret);
	pthread_mutex_lock(&shelf->lock);
	entry->item = *ret;
	entry->destroy = loader->destroy;
	struct entry **link = find(shelf, key, version);
	if (error && *link)
		remove_at(link);
	pthread_cond_broadcast(&shelf->load_ended);
	pthread_mutex_unlock(&shelf->lock);
	return error;
}

struct error *loan_init(struct loan *loan, struct shelf *shelf, const char *argument, const char *aspect,
			const struct loader *loader)
{
	void *item = NULL;
	if (shelf) {
		AUTO(buffer_deinit) struct buffer version = { 0 };
		view_append_version(&version, argument);
		AUTO(drop_memory) char *key = xasprintf("%zu %s%s", strlen(argument), argument, aspect);
		TRY(borrow(shelf, key, buffer_text(&version), loader, &item));
	} else {
		TRY(loader->load(loader->context, &item));
	}
	*loan = (struct loan){ item, shelf, loader->destroy };
	return NULL;
}

struct loan loan_of_recent(struct shelf *shelf, size_t rank)
{
	struct loan loan = { .shelf = shelf };
	pthread_mutex_lock(&shelf->lock);
	for (struct entry *entry = shelf->first; entry && !loan.item; entry = entry->next) {
		if (entry->item && !rank--) {
			entry->borrowers++;
			loan.item = entry->item;
		}
	}
	pthread_mutex_unlock(&shelf->lock);
	return loan;
}

void loan_deinit(struct loan *loan)
{
	void *item = TAKE(loan->item);
	if (!item)
		return;
	if (!loan->shelf) {
		loan->destroy(item);
		return;
	}
	pthread_mutex_lock(&loan->shelf->lock);
	for (struct entry *entry = loan->shelf->first; entry; entry = entry->next)
		entry->borrowers -= entry->item == item;
	pthread_mutex_unlock(&loan->shelf->lock);
}
