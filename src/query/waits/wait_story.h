// Chains of waits, in words and in JSON: "waits for a task that waits at the lock Shop.Ledger._gate, whose owner
// is...".
#pragma once

#include "analysis/waits/async_stacks.h"
#include "analysis/waits/object_names.h"
#include "analysis/waits/thread_pool.h"
#include "query/subject.h"

/** What both forms of the `threads` question start from. Zeroed, it holds nothing. */
struct wait_story {
	const struct subject *subject;
	struct answer *answer;
	struct wait_graph graph;
	struct thread_pool pool;
	struct object_names names;
	json_t *findings;
};

/** Analyses the snapshot, and opens @answer. Fails if the source has no fields to read. */
MUST_USE struct error *wait_story_init(struct wait_story *story, const struct subject *subject, struct answer *answer);
void wait_story_deinit(struct wait_story *story);

/** Asks for the names in the chain from @waiter. Call object_names_find() before telling it. */
void wait_story_prepare(struct wait_story *story, uint32_t waiter);

enum telling {
	TELL_PLURAL = 1 << 0,  // "wait", for "3 threads wait"
	TELL_GENERAL = 1 << 1, // leaves out what differs between like waiters: addresses, and the threads of tasks
	TELL_PLACE = 1 << 2,   // says where in the user's code the first thread is, as it does for the others
};

/** What a thread or an async call does, as the predicate of a sentence. It lasts as long as the answer. */
const char *wait_story_tell(struct wait_story *story, uint32_t waiter, unsigned how);

/** "Shop.Cart.Pay (Cart.cs:12)". */
const char *wait_story_place(struct wait_story *story, const struct frame *frame);

/** `thread 4242 "Worker"`. */
const char *wait_story_thread(struct wait_story *story, uint32_t thread);

/** One of the states of the JSON: "running", "lock" and so on. */
const char *wait_story_state(const struct wait_story *story, uint32_t waiter);

/** The object that @waiter waits for, or NODE_NONE. */
uint32_t wait_story_object(const struct wait_story *story, uint32_t waiter);

/** { type, address, name, owner_thread, certain }, or NULL if @waiter waits for no known object. */
json_t *wait_story_json(const struct wait_story *story, uint32_t waiter);

/** Whether no link in the chain from @waiter is a guess. */
bool wait_story_is_certain(const struct wait_story *story, uint32_t waiter);

/** Adds a paragraph to the text, and returns its object in the JSON's `findings`. @threads are indices. */
json_t *wait_story_add_finding(struct wait_story *story, const char *kind, const char *title, const char *advice,
			       const struct u32_vec *threads);

/** Adds the pool's size and queue to the text and the JSON. */
void wait_story_show_pool(struct wait_story *story);

/** The ids of @threads, which are indices or NULL. */
json_t *wait_story_thread_ids(const struct wait_story *story, const struct u32_vec *threads);
