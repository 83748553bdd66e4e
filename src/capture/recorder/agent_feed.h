// Makes an agent's reports into the site changes of ticks. For one thread at a time.
#pragma once

#include "capture/recorder/agent_link.h"
#include "capture/recorder/recorder.h"
#include "capture/recorder/site_names.h"

struct agent_feed;

/** Takes over @link. It refreshes the mappings of @process. The other three must outlive it. */
NEVER_NULL struct agent_feed *agent_feed_create(struct agent_link *link, struct process *process,
						const struct recorder_options *options, struct activity *activity);
/** Accepts NULL. */
void agent_feed_destroy(struct agent_feed *feed);

const struct agent_link *agent_feed_link(const struct agent_feed *feed);

/** The agent_facts of the latest report. AGENT_HAS_STOPPED is also set if the agent has given up, or talks nonsense. */
uint32_t agent_feed_facts(const struct agent_feed *feed);

struct account_facts agent_feed_account(const struct agent_feed *feed, enum account account);

/** Takes in what has come, without waiting. */
void agent_feed_poll(struct agent_feed *feed);

/** Asks for a report of all up to now, and waits up to @limit for it. */
void agent_feed_catch_up(struct agent_feed *feed, int64_t limit);

/** The same, and the agent then turns itself off. A process that is exiting is not let go until the feed's end. */
void agent_feed_stop(struct agent_feed *feed, int64_t limit);

/** The process has replaced itself, so no answer will come. */
void agent_feed_give_up(struct agent_feed *feed);

/** The next report then has a new reading of the resident pages. */
void agent_feed_hurry(struct agent_feed *feed);

/** Adds the changes since the last call to @tick, whose time is set. */
void agent_feed_report(struct agent_feed *feed, struct tick *tick, bool is_last);

/** The activity's stack for a @site of the agent's that has come, or STACK_NONE. */
uint32_t agent_feed_stack_of(struct agent_feed *feed, uint32_t site);
