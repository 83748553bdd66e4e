// Turns the agent's addresses and numbers into the frames, stacks and sites of an activity. For one thread at a time.
#pragma once

#include "agent/protocol.h"
#include "capture/options.h"
#include "model/activity.h"
#include "process/process.h"

struct site_names;

/** It refreshes the mappings of @process. All three must outlive it. */
NEVER_NULL struct site_names *site_names_create(struct process *process, const struct capture_options *options,
						struct activity *activity);
/** Accepts NULL. */
void site_names_destroy(struct site_names *names);

/** In the order in which the agent sent them. False if one refers to what has not come, or there are too many. */
bool site_names_add_frame(struct site_names *names, struct agent_frame frame);
bool site_names_add_node(struct site_names *names, struct agent_node node);
bool site_names_add_site(struct site_names *names, struct agent_site site);

uint32_t site_names_count(const struct site_names *names);
enum account site_names_account(const struct site_names *names, uint32_t site);

/** Names the native frames that have come, and returns the number of frames. A library must still be loaded. */
uint32_t site_names_resolve_native(struct site_names *names);

/** Names all that has come. @code_generation is the agent's latest. What has no name is <unresolved>. */
void site_names_resolve(struct site_names *names, uint32_t code_generation);

/** The activity's number for a @site of the agent's that has been resolved. */
uint32_t site_names_find(struct site_names *names, uint32_t site);
