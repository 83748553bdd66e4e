// What has been worked out from a snapshot that stays loaded, such as its dominator tree, kept for the next question.
//
// A snapshot without a memo keeps nothing: a value is then built for its one user and freed after. With a memo, the
// first who asks builds it, others wait, and each gets a shallow, read-only copy on loan. A build that fails or is
// given up leaves nothing behind, so the next who asks starts it again. Values that are not on loan go when memory is
// short.
#pragma once

#include "base/error.h"

struct snapshot;
struct memo;

/** How one kind of value is made. Its struct begins with a `struct memo_entry *loan`. */
struct derivation {
	const char *doing;  // for those who wait: "Finding what each object retains"
	size_t size;        // of the struct
	unsigned most_kept; // with different keys; 0 is any number
	struct error *(*build)(void *value, const struct snapshot *snapshot, const void *argument);
	void (*release)(void *value); // also after a build that failed
};

/** @tell, which may be NULL, is called on a thread that begins to build a value or to wait for one. */
NEVER_NULL struct memo *memo_create(void (*tell)(const char *doing));
/** Accepts NULL. Nothing may be on loan. */
void memo_destroy(struct memo *memo);

/** Differs for each memo, so it can be the key of a value that is about two snapshots. 0 for NULL. */
uint64_t memo_number(const struct memo *memo);

/** Equal keys mean equal values, whatever @argument is. Call derived_deinit() whether or not this succeeds. */
MUST_USE struct error *derived_init(void *value, const struct derivation *derivation, const struct snapshot *snapshot,
				    uint64_t key, const void *argument);
/** Accepts a zeroed @value, and leaves it zeroed. */
void derived_deinit(void *value, const struct derivation *derivation);
