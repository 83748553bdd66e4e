// A running process, as /proc shows it.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "process/mappings.h"

struct process {
	pid_t pid;
	int folder;         // /proc/PID: stays with this process even if its pid is used again
	int root;           // its "/", for file_root_open()
	char *name;         // "Shop.Api", also when started as "dotnet Shop.Api.dll"
	int64_t started_at; // nanoseconds since 1970
	bool in_pid_namespace;
	struct mappings mappings;
};

/** Fails unless /proc shows our own pid namespace. In any other, its pids would mean other processes to ptrace(). */
MUST_USE struct error *proc_check(void);

MUST_USE struct error *process_open(pid_t pid, struct process **ret);
/** Accepts NULL. */
void process_destroy(struct process *process);

static inline void drop_process(struct process **process)
{
	process_destroy(*process);
}

/** Replaces @text by the file @name of /proc/PID. */
MUST_USE struct error *process_read_file(const struct process *process, const char *name, struct buffer *text);

MUST_USE struct error *process_refresh_mappings(struct process *process);

/** 0 if unknown. */
uint64_t process_resident_bytes(const struct process *process);

/** The same at less cost, from the statm file @name below @folder. 0 once the process has lost its memory. */
uint64_t statm_resident_bytes(int folder, const char *name);

/** The file @name below @folder, to free(); "" if it cannot be read. */
NEVER_NULL char *proc_read_text(int folder, const char *name);

/** Appends the names of a /proc folder that are numbers: pids, or what is in PID/task or PID/fd. */
void proc_list_ids(int folder, const char *name, struct u32_vec *ids);

/** The id that thread @tid has in the process's own pid namespace, or 0 if it is gone. */
uint32_t process_inner_thread_id(const struct process *process, pid_t tid);

/** The state letter, such as 'R', 'T' or 'Z', in the stat file @name below @folder; 0 if it cannot be read. */
char process_state(int folder, const char *name);

/** Of /proc/PID/stat, counted from the state. */
enum stat_column {
	STAT_THREADS = 17,
	STAT_START_TIME = 19, // in clock ticks since the machine's
	STAT_EXIT_CODE = 49,
};

/** -1 if it cannot be read. */
int64_t process_stat_number(const struct process *process, enum stat_column index);

/** Nanoseconds since it started, or up to a hundredth of a second more. */
int64_t process_age(const struct process *process);

/** By a signal, and not by a tracer. */
bool process_is_stopped(const struct process *process);

bool process_has_exited(const struct process *process);

/** The file that it runs, even if that has been deleted; or -1. */
int process_open_program(const struct process *process);

/** Opens one of its files by its own name for it, as target_files_open(). It fits where a callback takes a context. */
int process_open_file(void *context, const char *path);

/** Who may trace a process. */
enum yama_scope {
	YAMA_SAME_USER, // as without Yama
	YAMA_BY_CONSENT,
	YAMA_CAPABLE,
	YAMA_NOBODY,
};

enum yama_scope yama_scope(void);

uint64_t machine_memory(void);

/** The error for a failure, with errno @code, of @doing ("reading the memory of") to the process. */
NEVER_NULL struct error *process_error(const struct process *process, int code, const char *doing);

/** What follows @key at the start of a line of @text, as in /proc/PID/status or memory.stat; or NULL. */
const char *keyed_text(const char *text, const char *key);
/** The same as a number, or 0. */
uint64_t keyed_number(const char *text, const char *key);
