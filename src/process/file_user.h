// Makes a file where a target can read it. A file system that was mounted in a user namespace, as in a rootless
// container, takes no file from a user who is unknown there, not even from root. The target's own user is known.
#pragma once

#include "process/process.h"

/** Zeroed, the thread uses files as itself. */
struct file_user {
	bool is_borrowed;
	int was_dumpable, death_signal;
};

/**
 * Creates @name in @folder, or gives -1 and errno. If that takes the user of @process, this thread uses all files as
 * that one until file_user_deinit().
 */
int file_user_create(struct file_user *user, const struct process *process, int folder, const char *name, mode_t mode);
void file_user_deinit(struct file_user *user);
