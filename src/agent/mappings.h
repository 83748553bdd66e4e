// The mmap account. Calls are only queued: the recorder keeps the map of the address space.
#pragma once

#include "agent/agent.h"

bool mappings_begin(void);
void mappings_end(void);

/** @hook_frame is as for walker_find_site(); AGENT_UNMAP needs none. */
void mappings_note(enum agent_mapping_kind kind, const void *address, size_t size, bool accessible,
		   const void *hook_frame);

// For the agent's thread.

uint32_t mappings_waiting(void);

/** The oldest calls that lie together, at most *@count of them. */
const struct agent_mapping *mappings_peek(uint32_t *count);
void mappings_remove(uint32_t count);
