// What the recorders of a watch have seen allocated, as one heap profile in pprof's format.
#pragma once

#include "cli/watch.h"
#include "server/request.h"

/** Zeroed, it holds nothing. */
struct profile_question {
	enum cost cost;        // to show first
	struct request filter; // labels that a sample must have
};

/** Fails if @request has a parameter that means nothing here, or names no process that is being recorded. */
MUST_USE struct error *profile_question_init(struct profile_question *question, const struct watch *watch,
					     const struct request *request, enum cost cost);
void profile_question_deinit(struct profile_question *question);

/** Has every recorder write down its totals. The second tells whether all have. */
void watch_profile_ask(const struct watch *watch);
bool watch_profile_is_ready(const struct watch *watch);

/** A recorder that has not answered is left out with a comment, unless that leaves none. */
MUST_USE struct error *watch_profile_write(const struct watch *watch, const struct profile_question *question,
					   struct buffer *out);
