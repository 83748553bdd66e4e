#include "process/cgroup_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "process/file_root.h"

// Version 1 writes "no limit" as a huge number.
#define HUGE_LIMIT ((uint64_t)1 << 60)
#define LARGEST_FILE MIB
#define READ_STEP (4 * KIB)

void cgroup_deinit(struct cgroup *group)
{
	free(group->path);
	buffer_deinit(&group->text);
}

static bool list_has(const char *list, const char *item)
{
	AUTO(drop_memory) char *padded_list = xasprintf(",%s,", list);
	AUTO(drop_memory) char *padded_item = xasprintf(",%s,", item);
	return strstr(padded_list, padded_item);
}

/** A group may be reached through a container's root, where a link or a pipe can have been mounted over any file. */
int cgroup_open_file(int folder, const char *path)
{
	return openat(folder, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

const char *cgroup_read_file(int folder, const char *path, struct buffer *text)
{
	AUTO(drop_fd) int fd = cgroup_open_file(folder, path);
	text->size = 0;
	while (fd >= 0 && text->size < LARGEST_FILE) {
		ssize_t got = read(fd, buffer_reserve(text, READ_STEP), READ_STEP);
		if (!got)
			return buffer_text(text);
		if (got < 0)
			break;
		text->size += (size_t)got;
	}
	return "";
}

uint64_t cgroup_read_number(int folder, const char *path)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	return strtoull(cgroup_read_file(folder, path, &text), NULL, 10);
}

void cgroup_read_pids(int folder, const char *path, struct u32_vec *pids)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	const char *at = cgroup_read_file(folder, path, &text);
	for (char *end;; at = end) {
		uint32_t pid = (uint32_t)strtoul(at, &end, 10);
		if (end == at)
			return;
		if (pid)
			u32_vec_push(pids, pid);
	}
}

/** Finds the line "id:controllers:path" of @controller. Version 2 has no list of controllers. */
static const char *find_membership(char *lines, const char *controller, bool *is_v1)
{
	const char *unified = NULL;
	for (char *line; (line = strsep(&lines, "\n"));) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");
		*is_v1 = line && list_has(controllers, controller);
		if (*is_v1)
			return line;
		if (line && !*controllers)
			unified = line;
	}
	return unified;
}

/** A line of mountinfo is "id parent device root point options... - type source options". */
static void try_mount(struct cgroup *group, char *line, const char *controller, const char *membership)
{
	char *tail = strstr(line, " - ");
	if (!tail)
		return;
	*tail = 0;
	tail += strlen(" - ");
	const char *type = strsep(&tail, " ");
	strsep(&tail, " ");
	if (!tail || strcmp(type, group->is_v1 ? "cgroup" : "cgroup2") != 0 ||
	    (group->is_v1 && !list_has(tail, controller)))
		return;
	for (int column = 0; column < 3; column++)
		strsep(&line, " ");
	const char *root = strsep(&line, " ");
	const char *point = strsep(&line, " ");
	if (!point)
		return;
	size_t root_length = strcmp(root, "/") == 0 ? 0 : strlen(root);
	if (strncmp(membership, root, root_length) != 0 || strstr(membership + root_length, "/.."))
		return;
	const char *below = membership + root_length;
	if (*below && *below != '/')
		return;
	group->path = xasprintf("%s%s", point, strcmp(below, "/") == 0 ? "" : below);
	group->mount_length = strlen(point);
}

/** @memberships is the text of a /proc/PID/cgroup, and @mounts that of a mountinfo in the same cgroup namespace. */
static struct cgroup find_group(const char *memberships, const char *mounts, const char *controller)
{
	struct cgroup group = { 0 };
	AUTO(drop_memory) char *membership_lines = xstrdup(memberships);
	AUTO(drop_memory) char *mount_lines = xstrdup(mounts);
	const char *membership = find_membership(membership_lines, controller, &group.is_v1);
	char *rest = mount_lines;
	for (char *line; membership && !group.path && (line = strsep(&rest, "\n"));)
		try_mount(&group, line, controller, membership);
	return group;
}

struct cgroup cgroup_find_at(const char *proc_folder, const char *controller)
{
	AUTO(drop_fd) int folder = open(proc_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO(drop_memory) char *memberships = proc_read_text(folder, "cgroup");
	AUTO(drop_memory) char *mounts = proc_read_text(folder, "mountinfo");
	return find_group(memberships, mounts, controller);
}

void cgroup_step_up(struct cgroup *group)
{
	if (strlen(group->path) > group->mount_length)
		*strrchr(group->path, '/') = 0;
	else
		free(TAKE(group->path));
}

const char *cgroup_text(struct cgroup *group, const char *name)
{
	AUTO(drop_memory) char *path = xasprintf("%s/%s", group->path, name);
	return cgroup_read_file(AT_FDCWD, path, &group->text);
}

uint64_t cgroup_number(const struct cgroup *group, const char *name)
{
	AUTO(drop_memory) char *path = xasprintf("%s/%s", group->path, name);
	return cgroup_read_number(AT_FDCWD, path);
}

uint64_t cgroup_limit(struct cgroup *group, const char *name)
{
	const char *text = cgroup_text(group, name);
	uint64_t value = strtoull(text, NULL, 10);
	return *text < '0' || *text > '9' || value >= HUGE_LIMIT ? CGROUP_UNLIMITED : value;
}

uint64_t cgroup_own_limit(struct cgroup *group)
{
	return cgroup_limit(group, group->is_v1 ? "memory.limit_in_bytes" : "memory.max");
}

/** Whether @outside leads where @inside does within the root of @process. */
static bool is_its_group(const struct process *process, const char *inside, const char *outside)
{
	AUTO(drop_fd) int folder = file_root_locate(process->root, inside);
	struct stat its, ours;
	return fstat(folder, &its) == 0 && stat(outside, &ours) == 0 && its.st_dev == ours.st_dev &&
	       its.st_ino == ours.st_ino;
}

struct cgroup cgroup_of_memory(const struct process *process)
{
	AUTO(drop_memory) char *memberships = proc_read_text(process->folder, "cgroup");
	AUTO(drop_memory) char *mounts = proc_read_text(AT_FDCWD, "/proc/self/mountinfo");
	struct cgroup group = find_group(memberships, mounts, "memory");
	if (!group.path) {
		// From a sidecar, the target's group lies outside what we have mounted, but inside what it has.
		AUTO(drop_memory) char *its_mounts = proc_read_text(process->folder, "mountinfo");
		group = find_group(memberships, its_mounts, "memory");
		if (group.path) {
			AUTO(drop_memory) char *inside = group.path;
			group.path = xasprintf("/proc/%d/root%s", process->pid, inside);
			group.mount_length += strlen(group.path) - strlen(inside);
			if (!is_its_group(process, inside, group.path))
				free(TAKE(group.path));
		}
	}
	return group;
}

uint64_t cgroup_used(const struct cgroup *group)
{
	return cgroup_number(group, group->is_v1 ? "memory.usage_in_bytes" : "memory.current");
}

uint64_t cgroup_idle_cache(const struct cgroup *group, const char *stat)
{
	return keyed_number(stat, group->is_v1 ? "total_inactive_file " : "inactive_file ");
}
