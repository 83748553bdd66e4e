// The recorder's end of the memory that it shares with an agent. The target can write anything there, at any time.
#pragma once

#include "agent/protocol.h"
#include "process/process.h"

struct agent_link;

/** Whether @process has an agent that has been counting since its start, and waits for a recorder. */
bool agent_link_is_awaited(const struct process *process);

/** Whether @process runs on without an agent, as after an exec(). */
bool agent_link_is_gone_from(const struct process *process);

/** Asks the agent to let us trace its process, whoever records it. False if there is no agent. */
bool agent_link_name_ptracer(const struct process *process);

/**
 * Starts a session with @flags, or takes over the one that awaits a recorder. ERROR_NOT_FOUND if the process has no
 * agent of this version, and os_code EWOULDBLOCK if that has a recorder.
 */
MUST_USE struct error *agent_link_open(const struct process *process, uint32_t flags, struct agent_link **ret);
/** Tells the agent to stop, without waiting. Accepts NULL. */
void agent_link_destroy(struct agent_link *link);

/** Asks for a report, which will have the `bell` returned or a later one. */
uint32_t agent_link_ring(struct agent_link *link);

/** Asks for a last report and the end of the session. */
void agent_link_stop(struct agent_link *link);

bool agent_link_is_recording(const struct agent_link *link);

/** Replaces @messages by those that have come, after waiting up to @wait for any. */
void agent_link_read(struct agent_link *link, int64_t wait, struct buffer *messages);

/** Lets the target unload the libraries of the first @count frames. */
void agent_link_set_named(struct agent_link *link, uint32_t count);

/** Where the agent keeps the objects that it follows. Any thread may ask. */
struct agent_lists {
	uint64_t address;
	uint32_t count;
	bool have_handles, are_settled;
};
struct agent_lists agent_link_lists(const struct agent_link *link);
