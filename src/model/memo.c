#include "model/memo.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/big_array.h"
#include "base/budget_guard.h"
#include "base/clock.h"
#include "model/snapshot.h"

#define ROOM_FOR_EACH_OBJECT 24 // what the largest build takes
#define GUARD_INTERVAL (50 * MILLISECOND)

struct memo_entry {
	struct memo *memo;
	const struct derivation *derivation;
	uint64_t key;
	void *value; // NULL while it is built
	unsigned borrowers;
	struct memo_entry *next; // was borrowed less recently
};

struct memo {
	pthread_mutex_t lock;
	pthread_cond_t build_ended;
	struct memo_entry *first;
	uint64_t number;
	void (*tell)(const char *doing);
};

struct memo *memo_create(void (*tell)(const char *doing))
{
	static _Atomic uint64_t last_number;
	struct memo *memo = xcalloc(1, sizeof(*memo));
	*memo = (struct memo){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, ++last_number, tell };
	return memo;
}

uint64_t memo_number(const struct memo *memo)
{
	return memo ? memo->number : 0;
}

static void destroy_value(void *value, const struct derivation *derivation)
{
	derivation->release(value);
	free(value);
}

/** Of those not on loan, and of @derivation unless that is NULL, frees the oldest if there are more than @spared. */
static bool forget_oldest(struct memo *memo, const struct derivation *derivation, unsigned spared)
{
	struct memo_entry **oldest = NULL, *entry = NULL;
	unsigned idle = 0;
	pthread_mutex_lock(&memo->lock);
	for (struct memo_entry **link = &memo->first; *link; link = &(*link)->next)
		if (!(*link)->borrowers && (!derivation || (*link)->derivation == derivation) && ++idle > spared)
			oldest = link;
	if (oldest) {
		entry = *oldest;
		*oldest = entry->next;
	}
	pthread_mutex_unlock(&memo->lock);
	if (!entry)
		return false;
	// Without the lock, since a value may have others on loan.
	destroy_value(entry->value, entry->derivation);
	free(entry);
	return true;
}

void memo_destroy(struct memo *memo)
{
	while (memo && forget_oldest(memo, NULL, 0))
		;
	free(memo);
}

static struct memo_entry **find(struct memo *memo, const struct derivation *derivation, uint64_t key)
{
	struct memo_entry **link = &memo->first;
	while (*link && ((*link)->derivation != derivation || (*link)->key != key))
		link = &(*link)->next;
	return link;
}

/** With the lock held. Puts the entry first, as a new one without a value if there is none and none is being built. */
static struct error *take_entry(struct memo *memo, const struct derivation *derivation, uint64_t key,
				struct memo_entry **ret)
{
	struct memo_entry **link = NULL;
	while (*(link = find(memo, derivation, key)) && !(*link)->value) {
		if (memo->tell)
			memo->tell(derivation->doing);
		TRY(budget_guard_check(budget_guard_current()));
		struct timespec until = clock_timespec(clock_wall() + GUARD_INTERVAL);
		pthread_cond_timedwait(&memo->build_ended, &memo->lock, &until);
	}
	struct memo_entry *entry = *link;
	if (entry) {
		*link = entry->next;
	} else {
		entry = xcalloc(1, sizeof(*entry));
		*entry = (struct memo_entry){ memo, derivation, key, .value = NULL };
	}
	entry->borrowers++;
	entry->next = memo->first;
	*ret = memo->first = entry;
	return NULL;
}

static void make_room(const struct snapshot *snapshot, const struct derivation *derivation)
{
	while (derivation->most_kept && forget_oldest(snapshot->memo, derivation, derivation->most_kept - 1))
		;
	while (big_array_room() / ROOM_FOR_EACH_OBJECT < snapshot->graph.node_count &&
	       forget_oldest(snapshot->memo, NULL, 0))
		;
}

/** Gives @entry its value, or else removes it. */
static struct error *build(struct memo_entry *entry, const struct snapshot *snapshot, const void *argument)
{
	struct memo *memo = entry->memo;
	const struct derivation *derivation = entry->derivation;
	if (memo->tell)
		memo->tell(derivation->doing);
	make_room(snapshot, derivation);
	void *value = xcalloc(1, derivation->size);
	struct error *error =
		budget_guard_check(budget_guard_current()) ?: derivation->build(value, snapshot, argument);
	if (error)
		destroy_value(TAKE(value), derivation);

	pthread_mutex_lock(&memo->lock);
	entry->value = value;
	if (error) {
		*find(memo, derivation, entry->key) = entry->next;
		free(entry);
	}
	pthread_cond_broadcast(&memo->build_ended);
	pthread_mutex_unlock(&memo->lock);
	return error;
}

struct error *derived_init(void *value, const struct derivation *derivation, const struct snapshot *snapshot,
			   uint64_t key, const void *argument)
{
	memset(value, 0, derivation->size);
	struct memo *memo = snapshot->memo;
	if (!memo)
		return derivation->build(value, snapshot, argument);
	struct memo_entry *entry = NULL;
	pthread_mutex_lock(&memo->lock);
	struct error *error = take_entry(memo, derivation, key, &entry);
	pthread_mutex_unlock(&memo->lock);
	if (!entry)
		return error;
	if (!entry->value)
		TRY(build(entry, snapshot, argument));
	memcpy(value, entry->value, derivation->size);
	*(struct memo_entry **)value = entry;
	return NULL;
}

void derived_deinit(void *value, const struct derivation *derivation)
{
	struct memo_entry *loan = *(struct memo_entry **)value;
	if (loan) {
		struct memo *memo = loan->memo;
		pthread_mutex_lock(&memo->lock);
		loan->borrowers--;
		pthread_mutex_unlock(&memo->lock);
	} else {
		derivation->release(value);
	}
	memset(value, 0, derivation->size);
}
