#include "capture/fleet/scout.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "capture/targets.h"

#define LEAST_THREADS 3 // the main one, the finalizer, and one of the runtime's own
#define YOUTH (10 * SECOND)
#define LONGEST_REST (30 * SECOND)
#define AGE_OVER_REST 4

/** The links of `task` are its own two, and one for each thread. */
static uint64_t count_threads(int proc, uint64_t pid)
{
	char name[32];
	struct stat status;
	snprintf(name, sizeof(name), "%ju/task", (uintmax_t)pid);
	return fstatat(proc, name, &status, 0) == 0 ? MAX(status.st_nlink, 2) - 2 : 0;
}

static void examine(struct scouted *entry, int proc, int64_t now, struct process_vec *found)
{
	int64_t age = now - entry->first_seen;
	entry->next_look = now + MIN(age / AGE_OVER_REST, LONGEST_REST);
	uint64_t threads = count_threads(proc, entry->pid);
	bool has_changed = threads != entry->threads || age < YOUTH;
	entry->threads = threads;
	if (threads < LEAST_THREADS || !has_changed)
		return;
	AUTO(drop_process) struct process *process = NULL;
	AUTO(drop_error) struct error *error = process_open((pid_t)entry->pid, &process);
	if (error) {
		entry->is_hidden = target_is_hidden((uint32_t)entry->pid, error);
	} else if (target_has_started(process)) {
		entry->is_reported = true;
		entry->is_hidden = false;
		process_vec_push(found, TAKE(process));
	} else if (runtime_form_of(process) != RUNTIME_ABSENT) {
		entry->threads = 0; // a thread gets its name after its start
	}
}

void scout_look(struct scout *scout, struct process_vec *found)
{
	DIR *listing = opendir("/proc");
	if (!listing)
		return;
	int64_t now = clock_now();
	struct scouted_vec present = { 0 };
	scout->hidden = 0;
	for (const struct dirent *item; (item = readdir(listing));) {
		uint64_t pid = strtoul(item->d_name, NULL, 10);
		if (!pid || pid == (uint64_t)getpid())
			continue;
		const struct scouted *known = VEC_FLOOR(&scout->known, pid);
		bool is_known = known && known->pid == pid && known->inode == item->d_ino;
		struct scouted *entry = scouted_vec_push(
			&present, is_known ? *known : (struct scouted){ pid, item->d_ino, .first_seen = now });
		if (!entry->is_reported && now >= entry->next_look)
			examine(entry, dirfd(listing), now, found);
		scout->hidden += entry->is_hidden;
	}
	closedir(listing);
	scouted_vec_deinit(&scout->known);
	scout->known = present; // the kernel lists them in order
}

void scout_deinit(struct scout *scout)
{
	scouted_vec_deinit(&scout->known);
}
