// The user's --via command, with the link on its standard input and output.
// It has a process group of its own, so that Ctrl+C ends the recording and not the connection. It is lent the terminal
// when it asks for a password.
#pragma once

#include "cli/via/link.h"
#include "cli/via/outlet.h"
#include "process/child.h"

struct transport {
	struct link link;
	struct child child;
	int64_t timeout;
	bool is_hopeless; // so that hanging up does not wait for it
	int errors;       // its standard error
	struct outlet complaints;
	int lent_terminal;
};
#define TRANSPORT_NONE ((struct transport){ .link = LINK_NONE, .errors = -1, .lent_terminal = -1 })

/** Has the shell run @command with @words after it. Those must need no quoting: ssh would undo it, and docker not. */
MUST_USE struct error *transport_start(struct transport *transport, const char *command, const char *words,
				       int64_t timeout);

/** link_step(), with up to three @others. Fails once the link has been silent for too long. */
MUST_USE struct error *transport_step(struct transport *transport, const struct pollfd *others, size_t count);

void transport_take_terminal_back(struct transport *transport);

/** Closes the link, and ends the command unless it does so itself. `child` then tells how it ended. */
void transport_hang_up(struct transport *transport);

void transport_deinit(struct transport *transport);
