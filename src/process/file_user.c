#include "process/file_user.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

#define NEW_FILE (O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC)

/** The kernel resets both at each change of user. */
static void change_user(const struct file_user *user, uid_t uid, gid_t gid)
{
	setfsgid(gid);
	setfsuid(uid);
	prctl(PR_SET_DUMPABLE, user->was_dumpable);
	prctl(PR_SET_PDEATHSIG, user->death_signal);
}

int file_user_create(struct file_user *user, const struct process *process, int folder, const char *name, mode_t mode)
{
	int fd = openat(folder, name, NEW_FILE, mode);
	if (fd >= 0 || errno != EOVERFLOW)
		return fd;
	AUTO(buffer_deinit) struct buffer status = { 0 };
	if (error_discard(process_read_file(process, "status", &status)))
		return -1;
	*user = (struct file_user){ .is_borrowed = true, .was_dumpable = prctl(PR_GET_DUMPABLE) };
	prctl(PR_GET_PDEATHSIG, &user->death_signal);
	const char *text = buffer_text(&status);
	change_user(user, (uid_t)keyed_number(text, "Uid:"), (gid_t)keyed_number(text, "Gid:"));
	return openat(folder, name, NEW_FILE, mode);
}

void file_user_deinit(struct file_user *user)
{
	if (user->is_borrowed)
		change_user(user, geteuid(), getegid());
	user->is_borrowed = false;
}
