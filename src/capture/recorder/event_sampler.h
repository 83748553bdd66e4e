// Samples managed allocations from outside, over EventPipe, where the agent cannot be loaded.
// It sees stacks and types, but no lifetimes and no native memory. For one thread.
#pragma once

#include "capture/options.h"
#include "model/activity.h"
#include "process/process.h"

struct event_sampler;

/** Fills in the facts of the managed account. All three must outlive the sampler. */
MUST_USE struct error *event_sampler_start(const struct process *process, struct activity *activity,
					   const struct capture_options *options, struct event_sampler **ret);
/** Accepts NULL. */
void event_sampler_destroy(struct event_sampler *sampler);

/** Takes in the events that have come, without waiting. */
void event_sampler_poll(struct event_sampler *sampler);

/** Ends the session, so that the next report has its last events. The process may be gone. */
void event_sampler_stop(struct event_sampler *sampler);

/** Adds the allocations since the last call to @tick. */
void event_sampler_report(struct event_sampler *sampler, struct tick *tick);
