// Has a runtime write a core of its process. The runtime opens the path itself, in its own file system and as its own
// user, so heapwhy makes the file for it where both can reach it. The file goes away again, even if heapwhy is killed.
#pragma once

#include "eventpipe/ipc.h"
#include "process/process.h"

#define DUMP_TIMEOUT (3600 * SECOND)
#define CRASH_REPORT_SUFFIX ".crashreport.json"

struct dump_file {
	int fd, folder;
	char *name;          // in `folder`
	char *path;          // as the target sees it
	bool is_in_wanted;   // `folder` is the one that was asked for
	int64_t pause;       // how long the runtime took, which the process stood still for at most
	bool may_be_written; // the runtime was asked, and has not answered
	int cleaner_pipe;
	pid_t cleaner;
};
#define DUMP_FILE_NONE ((struct dump_file){ .fd = -1, .folder = -1, .cleaner_pipe = -1 })

/**
 * Makes an empty file in our folder @wanted, if that is not NULL and the target sees it too, or else on any disk of the
 * target's with room for a core of @type. A tmpfs counts as the target's memory: only @wanted can be one, as a last
 * resort and if the core fits.
 */
MUST_USE struct error *dump_file_init(struct dump_file *file, const struct process *process, const char *wanted,
				      enum ipc_dump_type type);

MUST_USE struct error *dump_file_fill(struct dump_file *file, struct ipc *ipc, enum ipc_dump_type type, unsigned flags);

/** The report that IPC_DUMP_CRASH_REPORT asks for, to read; or -1. */
int dump_file_open_report(const struct dump_file *file);

/** Removes the file and the report, unless they were renamed. */
void dump_file_deinit(struct dump_file *file);

/** The smallest core that @process can write with its heap in it. */
enum ipc_dump_type dump_type_with_heap(const struct process *process);

/** Fails if its runtime would not find createdump, or would come to harm by running it. */
MUST_USE struct error *dump_check_writer(const struct process *process);
