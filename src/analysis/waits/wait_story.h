// Chains of waits, in words: "waits for a task that waits at the lock Shop.Ledger._gate, whose owner is...".
#pragma once

#include "analysis/waits/async_stacks.h"
#include "analysis/waits/object_names.h"
#include "analysis/waits/thread_pool.h"

/** Zeroed, it holds nothing. */
struct wait_story {
	const struct wait_graph *graph;
	struct thread_pool pool;
	struct object_names names;
	struct string_pool *strings; // for all that it tells
};

/** Whether @snapshot has the fields that tell waits apart, or else nothing but stacks. */
bool wait_story_can_read(const struct snapshot *snapshot);

/** @story may be deinitialised whether or not this succeeds. */
MUST_USE struct error *wait_story_init(struct wait_story *story, const struct wait_graph *graph,
				       struct string_pool *strings);
void wait_story_deinit(struct wait_story *story);

/** Asks for the names in the chain from @waiter. Call object_names_find() before telling it. */
void wait_story_prepare(struct wait_story *story, uint32_t waiter);

enum telling {
	TELL_PLURAL = 1 << 0,  // "wait", for "3 threads wait"
	TELL_GENERAL = 1 << 1, // leaves out what differs between like waiters: addresses, and the threads of tasks
	TELL_PLACE = 1 << 2,   // says where in the user's code the first thread is, as it does for the others
};

/** What a thread or an async call does, as the predicate of a sentence. */
const char *wait_story_tell(struct wait_story *story, uint32_t waiter, unsigned how);

/** "Shop.Cart.Pay (Cart.cs:12)". */
const char *wait_story_place(struct wait_story *story, const struct frame *frame);

/** `thread 4242 "Worker"`. */
const char *wait_story_thread(struct wait_story *story, uint32_t thread);

/** One of the states of the JSON: "running", "lock" and so on. */
const char *wait_story_state(const struct wait_story *story, uint32_t waiter);

/** The waiter that has the object: a thread has its lock itself, but a task is a waiter of its own. Or WAITER_NONE. */
uint32_t wait_story_holder(const struct wait_story *story, uint32_t waiter);

/** The object that @waiter waits for, or NODE_NONE. */
uint32_t wait_story_object(const struct wait_story *story, uint32_t waiter);

/** Whether no link in the chain from @waiter is a guess. */
bool wait_story_is_certain(const struct wait_story *story, uint32_t waiter);
