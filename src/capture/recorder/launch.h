// A launched command passes the agent on to all that it starts. This tells which of those processes is the app.
//
// Each of them asks over a socket when it is loaded, and again if it starts .NET. The app is one that runs .NET and is
// not part of the SDK. Until there is one, it is the command itself or a program from outside the system's folders,
// unless that is a shell or another well-known launcher.
#pragma once

#include "agent/protocol.h"
#include "process/process.h"

struct launch {
	int socket, agent_file;
	struct string_pool strings;
	char *variables[6]; // "NAME=value", up to NULL
};
#define LAUNCH_NONE ((struct launch){ .socket = -1, .agent_file = -1 })

MUST_USE struct error *launch_init(struct launch *launch, uint32_t agent_flags);
void launch_deinit(struct launch *launch);

/** The variables that load the agent at @path with @setting. If it @keeps_others, lists go on with our own values. */
void launch_list_variables(const char *path, const char *setting, bool keeps_others, struct string_pool *variables);

/** A process that waits for an answer. */
struct greeting {
	int connection;
	struct process *process;
	bool is_runtime;
};
#define GREETING_NONE ((struct greeting){ .connection = -1 })

/** Takes the next one that could be the app, and turns the others down. Does not wait. */
bool launch_take_greeting(struct launch *launch, struct greeting *greeting);
void greeting_accept(struct greeting *greeting);
/** Turns it down, unless it was accepted. */
void greeting_deinit(struct greeting *greeting);

/** A descendant of ours that runs .NET and is not part of the SDK, or NULL. */
struct process *launch_find_app(void);

/** The same among the children of @parent, once its runtime has started. It does not search the whole machine. */
struct process *launch_find_child_app(const struct process *parent);
