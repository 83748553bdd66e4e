// Walks the calling thread's stack, and finds the site of an allocation.
//
// Native frames follow their unwind table. Managed frames follow the frame pointer, but one in ten has none, so the
// runtime's own slow walk is asked once about each return address, and now and then to check. A thread borrows a walker
// for the time of one allocation. So memory does not grow with the number of threads, and a session can end once all
// walkers have been returned.
#pragma once

#include "agent/agent.h"
#include "agent/unwind_rule.h"

#define WALKER_COUNT 128
#define MOST_FRAMES 512

struct walker;

bool walkers_begin(void);
/** Waits until no thread has one. The switches must be off. */
void walkers_await_return(void);
void walkers_end(void);

/** NULL if *@is_on no longer holds, or none is free, which is counted as a drop in @account. */
struct walker *walker_borrow(const _Atomic bool *is_on, enum agent_account account);
void walker_return(struct walker *walker);

/** From 0 up to WALKER_COUNT. */
unsigned walker_number(const struct walker *walker);

/** @hook_frame is the HOOK_FRAME of the function that the target called. */
uint32_t walker_find_site(struct walker *walker, const void *hook_frame, enum agent_account account, uint64_t type);

// runtime.c: lists this thread's frames, innermost first. It gives 0 if the runtime cannot.
unsigned runtime_list_frames(struct listed_frame frames[MOST_FRAMES]);
