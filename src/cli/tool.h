// What the commands that stand in for Microsoft's tools share. A tool is a `struct command` with `subcommands`, in
// cmd_TOOL.c. Inside one, options are read as those tools read them: --format:json, -p=12, --rundown false.
#pragma once

#include "cli/command.h"
#include "cli/stop.h"
#include "eventpipe/ipc.h"
#include "process/child.h"
#include "process/process.h"

// For a subcommand's `options`. One that takes OPTIONS_LAUNCH also `launches`.
#define OPTIONS_PROCESS " process-id name " OPTIONS_VIA
#define OPTIONS_PORT OPTIONS_PROCESS "diagnostic-port dsrouter "
#define OPTIONS_LAUNCH OPTIONS_PORT "resume-runtime show-child-io "

/** For the `subcommands` of the tool called @tool, a string literal. */
#define TOOL_PS(tool)                                                   \
	(&(const struct command){ .name = tool " ps",                   \
				  .usage = "",                          \
				  .summary = "List the .NET processes", \
				  .options = OPTIONS_VIA,               \
				  .run = tool_ps })
MUST_USE struct error *tool_ps(const struct arguments *arguments);

// For a tool's `exit_code`.
int tool_exit_as_counters(const struct error *error); // 3 for a wrong argument, else 1
int tool_exit_as_trace(const struct error *error);    // 3 for a wrong argument, else 2
int tool_exit_as_dump(const struct error *error);     // 255; also gcdump and stack

/** Prints a line, made harmless, on standard output; or on standard error if `-o -` took that. */
PRINTF_LIKE(2) void tool_say(const struct arguments *arguments, const char *format, ...);

/** The time for a file's name: "20261225_093000". */
struct short_text tool_timestamp(void);

/** The executable of @process, or "". Microsoft's tools call a process by its file's name, which is often "dotnet". */
const char *tool_program_path(struct string_pool *pool, const struct process *process);

/** The process that a command line means. Zeroed, it holds nothing. */
struct tool_target {
	struct process *process; // NULL if a runtime at a --diagnostic-port is not visible from here
	struct ipc *ipc;         // set by tool_target_connect()
	pid_t pid;               // ours for it if there is a `process`, else its own
	char *name;              // "Shop.Api"
	struct child child;      // what `-- COMMAND` started
	char *port_folder;
};

/** By -p or -n, or else the only .NET process. Sets `process`, and leaves its runtime alone. */
MUST_USE struct error *tool_target_find(struct tool_target *target, const struct arguments *arguments);

/** The same, or by --diagnostic-port, or launches `-- COMMAND` suspended. Sets `ipc`, and catches signals: see stop.h.
 */
MUST_USE struct error *tool_target_connect(struct tool_target *target, const struct arguments *arguments);

/** The same as tool_program_path(), or where that is unknown the target's name. */
const char *tool_target_program(struct string_pool *pool, const struct tool_target *target);

/** Once the sessions have started: resumes a runtime that waits, and calls stop_begin() with --duration. */
MUST_USE struct error *tool_target_begin(struct tool_target *target, const struct arguments *arguments);

/** After a stream has ended by itself: waits for a launched program, and makes its exit code heapwhy's. */
void tool_target_pass_on_exit(struct tool_target *target);
/** Only waits. */
bool tool_target_await_exit(struct tool_target *target);

/** Puts the terminal back, and ends a launched program that still runs. */
void tool_target_deinit(struct tool_target *target);
