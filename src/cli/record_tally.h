// Sums up ticks on their way to another sink: the latest readings, and the places whose memory grows fastest.
// Ticks come on the recorder's thread. The functions here may be called from any other.
#pragma once

#include "model/fate.h"

#define TALLY_GROWERS 8

struct grower {
	double bytes_per_second;
	int64_t bytes;
	bool has_lifetimes; // without, both numbers are of what was allocated, and it may all be garbage
	char place[256];    // "Shop.Cart.Add (Cart.cs:12): Shop.Order"; the target's text
};

/** A row for people, to free(). */
NEVER_NULL char *grower_line(const struct grower *grower);

/** Sizes are 0 if unknown. */
struct tally_view {
	pid_t pid;     // 0 before the first tick
	char name[64]; // the target's text
	uint64_t tick_count;
	int64_t time;
	uint64_t resident, peak_resident, heap, container, limit;
	uint64_t gc_count;
	bool recorded[ACCOUNT_COUNT];
	bool has_lifetimes[ACCOUNT_COUNT];
	int64_t allocated[ACCOUNT_COUNT]; // bytes
	bool is_sampled;
	struct grower growers[TALLY_GROWERS]; // the fastest first
	size_t grower_count;
	struct fate fate; // once the recording has ended; its readings are always up to date
};

struct tally;

/** @next must outlive it. */
NEVER_NULL struct tally *tally_create(struct tick_sink *next);
/** Accepts NULL. */
void tally_destroy(struct tally *tally);

struct tick_sink *tally_sink(struct tally *tally);

/** As of the last tick that the next sink has taken. */
void tally_read(struct tally *tally, struct tally_view *ret);

/** The next of the activity's warnings that has not been taken yet, to free(); or NULL. */
char *tally_take_warning(struct tally *tally);
