// Reads which objects the agent follows, and from which sites, while a snapshot has the process stopped.
#pragma once

#include "capture/recorder/agent_link.h"
#include "clr/tags.h"

struct agent_objects {
	struct object_tags tags; // each `stack` is a site of the agent's
	const struct agent_link *link;
};

/** @link must outlive it. */
struct agent_objects agent_objects_make(const struct agent_link *link);
void agent_objects_deinit(struct agent_objects *objects);
