#include "process/cgroup.h"

#include <fcntl.h>
#include <limits.h>

#include "base/file.h"
#include "process/file_root.h"

#define UNLIMITED UINT64_MAX
// Version 1 writes "no limit" as a huge number.
#define HUGE_LIMIT ((uint64_t)1 << 60)
// What is left alone is for the target's growth, and for our own small allocations.
#define LEAST_MARGIN (32 * MIB)
#define MOST_MARGIN GIB
#define LARGEST_FILE MIB
#define READ_STEP (4 * KIB)

/** The folder of one controller's group. cgroup_step_up() moves it to each ancestor in turn. */
struct cgroup {
	char *path; // NULL if it is not mounted here
	size_t mount_length;
	bool is_v1;
	struct buffer text;
};

static void cgroup_deinit(struct cgroup *group)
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

static char *read_text(int folder, const char *name)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	return error_discard(file_read_all_at(folder, name, &text)) ? xstrdup("") : buffer_take_text(&text);
}

/** A group may be reached through a container's root, where a link or a pipe can have been mounted over any file. */
static int open_group_file(int folder, const char *path)
{
	return openat(folder, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

const char *cgroup_read_file(int folder, const char *path, struct buffer *text)
{
	AUTO(drop_fd) int fd = open_group_file(folder, path);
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
static struct cgroup cgroup_find(const char *memberships, const char *mounts, const char *controller)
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

static struct cgroup cgroup_find_at(const char *proc_folder, const char *controller)
{
	AUTO(drop_fd) int folder = open(proc_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO(drop_memory) char *memberships = read_text(folder, "cgroup");
	AUTO(drop_memory) char *mounts = read_text(folder, "mountinfo");
	return cgroup_find(memberships, mounts, controller);
}

static void cgroup_step_up(struct cgroup *group)
{
	if (strlen(group->path) > group->mount_length)
		*strrchr(group->path, '/') = 0;
	else
		free(TAKE(group->path));
}

/** The text of a file of the group, until the next call; "" if there is none. */
static const char *cgroup_text(struct cgroup *group, const char *name)
{
	AUTO(drop_memory) char *path = xasprintf("%s/%s", group->path, name);
	return cgroup_read_file(AT_FDCWD, path, &group->text);
}

static uint64_t cgroup_limit(struct cgroup *group, const char *name)
{
	const char *text = cgroup_text(group, name);
	uint64_t value = strtoull(text, NULL, 10);
	return *text < '0' || *text > '9' || value >= HUGE_LIMIT ? UNLIMITED : value;
}

static uint64_t memory_limit(struct cgroup *group)
{
	return cgroup_limit(group, group->is_v1 ? "memory.limit_in_bytes" : "memory.max");
}

/** Every container runtime puts the container's id in the name of its group. The last is the innermost. */
static void find_container(const char *memberships, char id[CONTAINER_ID_LENGTH + 1])
{
	for (const char *at = memberships; *at;) {
		size_t length = strspn(at, "0123456789abcdef");
		if (length == CONTAINER_ID_LENGTH)
			memcpy(id, at, length);
		at += MAX(length, 1);
	}
}

/** Whether @outside leads where @inside does within the root of @process. */
static bool is_its_group(const struct process *process, const char *inside, const char *outside)
{
	AUTO(drop_fd) int folder = file_root_locate(process->root, inside);
	struct stat its, ours;
	return fstat(folder, &its) == 0 && stat(outside, &ours) == 0 && its.st_dev == ours.st_dev &&
	       its.st_ino == ours.st_ino;
}

static struct cgroup memory_group_of(const struct process *process)
{
	AUTO(drop_memory) char *memberships = read_text(process->folder, "cgroup");
	AUTO(drop_memory) char *mounts = read_text(AT_FDCWD, "/proc/self/mountinfo");
	struct cgroup group = cgroup_find(memberships, mounts, "memory");
	if (!group.path) {
		// From a sidecar, the target's group lies outside what we have mounted, but inside what it has.
		AUTO(drop_memory) char *its_mounts = read_text(process->folder, "mountinfo");
		group = cgroup_find(memberships, its_mounts, "memory");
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

/** Over @start, which it takes over, and its ancestors; or 0. */
static uint64_t tightest_memory_limit(struct cgroup start)
{
	AUTO(cgroup_deinit) struct cgroup group = start;
	uint64_t least = UNLIMITED;
	for (; group.path; cgroup_step_up(&group)) {
		uint64_t limit = memory_limit(&group);
		least = MIN(least, limit);
	}
	return least == UNLIMITED ? 0 : least;
}

uint64_t cgroup_memory_limit(const char *proc_folder)
{
	return tightest_memory_limit(cgroup_find_at(proc_folder, "memory"));
}

struct cgroup_facts cgroup_facts_of(const struct process *process)
{
	struct cgroup_facts facts = { 0 };
	AUTO(drop_memory) char *memberships = read_text(process->folder, "cgroup");
	find_container(memberships, facts.container);
	facts.memory_limit = tightest_memory_limit(memory_group_of(process));
	return facts;
}

static uint64_t less(uint64_t amount, uint64_t taken)
{
	return amount - MIN(taken, amount);
}

static uint64_t memory_used(struct cgroup *group)
{
	return strtoull(cgroup_text(group, group->is_v1 ? "memory.usage_in_bytes" : "memory.current"), NULL, 10);
}

static uint64_t idle_cache(const struct cgroup *group, const char *stat)
{
	return keyed_number(stat, group->is_v1 ? "total_inactive_file " : "inactive_file ");
}

/** It keeps the group, since finding it means reading every mount. */
struct cgroup_meter {
	const struct process *process;
	char *memberships;
	struct cgroup group;
	bool in_container;
};

struct cgroup_meter *cgroup_meter_create(const struct process *process)
{
	struct cgroup_meter *meter = xcalloc(1, sizeof(*meter));
	*meter = (struct cgroup_meter){ .process = process, .memberships = xstrdup("") };
	return meter;
}

void cgroup_meter_destroy(struct cgroup_meter *meter)
{
	if (!meter)
		return;
	free(meter->memberships);
	cgroup_deinit(&meter->group);
	free(meter);
}

static void follow_process(struct cgroup_meter *meter)
{
	AUTO(drop_memory) char *memberships = read_text(meter->process->folder, "cgroup");
	if (strcmp(memberships, meter->memberships) == 0)
		return;
	cgroup_deinit(&meter->group);
	struct cgroup *group = &meter->group;
	*group = memory_group_of(meter->process);
	char id[CONTAINER_ID_LENGTH + 1] = "";
	find_container(memberships, id);
	// Inside a container, its group looks like the root. The real root of version 2 has no usage.
	meter->in_container = *id || (group->path && !group->is_v1 && strlen(group->path) == group->mount_length);
	free(meter->memberships);
	meter->memberships = TAKE(memberships);
}

static uint64_t working_set(struct cgroup *group)
{
	uint64_t used = memory_used(group);
	return less(used, idle_cache(group, cgroup_text(group, "memory.stat")));
}

/** The group with the tightest limit, or else the container's. It has no path if there is neither. */
static struct cgroup charged_group(struct cgroup_meter *meter, uint64_t *limit)
{
	follow_process(meter);
	struct cgroup charged = { .is_v1 = meter->group.is_v1 };
	*limit = 0;
	if (!meter->group.path)
		return charged;
	AUTO(cgroup_deinit)
	struct cgroup group = { xstrdup(meter->group.path), meter->group.mount_length, .is_v1 = meter->group.is_v1 };
	for (; group.path; cgroup_step_up(&group)) {
		uint64_t own_limit = memory_limit(&group);
		if (own_limit != UNLIMITED && (!*limit || own_limit < *limit)) {
			*limit = own_limit;
			free(charged.path);
			charged.path = xstrdup(group.path);
		}
	}
	if (!charged.path && meter->in_container)
		charged.path = xstrdup(meter->group.path);
	return charged;
}

struct cgroup_usage cgroup_meter_read(struct cgroup_meter *meter)
{
	struct cgroup_usage usage = { 0 };
	AUTO(cgroup_deinit) struct cgroup group = charged_group(meter, &usage.limit);
	usage.bytes = group.path ? working_set(&group) : 0;
	return usage;
}

char *cgroup_meter_folder(struct cgroup_meter *meter, bool *is_v1, uint64_t *limit)
{
	struct cgroup group = charged_group(meter, limit);
	*is_v1 = group.is_v1;
	return group.path;
}

char *cgroup_charged_folder(const struct process *process, bool *is_v1, uint64_t *limit)
{
	struct cgroup_meter *meter = cgroup_meter_create(process);
	char *folder = cgroup_meter_folder(meter, is_v1, limit);
	cgroup_meter_destroy(meter);
	return folder;
}

bool cgroup_counters_follow(struct cgroup_counters *counters, const struct cgroup_meter *meter)
{
	const struct cgroup *group = &meter->group;
	if (!group->path || (counters->path && strcmp(counters->path, group->path) == 0))
		return false;
	cgroup_counters_deinit(counters);
	int folder = open(group->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	*counters = (struct cgroup_counters){
		.path = xstrdup(group->path),
		.folder = folder,
		.events = open_group_file(folder, group->is_v1 ? "memory.oom_control" : "memory.events"),
		.usage = open_group_file(folder, group->is_v1 ? "memory.usage_in_bytes" : "memory.current"),
		.is_v1 = group->is_v1,
	};
	return true;
}

void cgroup_counters_deinit(struct cgroup_counters *counters)
{
	free(TAKE(counters->path));
	drop_fd(&counters->folder);
	drop_fd(&counters->events);
	drop_fd(&counters->usage);
}

/** What follows @key in a short file, or -1. */
static int64_t reread_number(int fd, const char *key)
{
	char text[512] = "";
	const char *value = pread(fd, text, sizeof(text) - 1, 0) > 0 ? keyed_text(text, key) : NULL;
	return value ? strtoll(value, NULL, 10) : -1;
}

static uint64_t number_in(int folder, const char *name)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	return strtoull(cgroup_read_file(folder, name, &text), NULL, 10);
}

int64_t cgroup_counters_kills(const struct cgroup_counters *counters)
{
	return reread_number(counters->events, "oom_kill ");
}

uint64_t cgroup_counters_usage(const struct cgroup_counters *counters)
{
	int64_t usage = reread_number(counters->usage, "");
	return (uint64_t)MAX(usage, 0);
}

uint64_t cgroup_counters_peak(const struct cgroup_counters *counters)
{
	return number_in(counters->folder, counters->is_v1 ? "memory.max_usage_in_bytes" : "memory.peak");
}

uint64_t cgroup_counters_limit(const struct cgroup_counters *counters)
{
	return number_in(counters->folder, counters->is_v1 ? "memory.limit_in_bytes" : "memory.max");
}

void cgroup_counters_list(const struct cgroup_counters *counters, struct u32_vec *pids)
{
	AUTO(buffer_deinit) struct buffer contents = { 0 };
	AUTO(drop_memory) char *text = xstrdup(cgroup_read_file(counters->folder, "cgroup.procs", &contents));
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		uint32_t pid = (uint32_t)strtoul(line, NULL, 10);
		if (pid)
			u32_vec_push(pids, pid);
	}
}

static uint64_t less_margin(uint64_t headroom, uint64_t limit, bool shared_oom)
{
	uint64_t margin = MIN(MAX(limit / 16, LEAST_MARGIN), MOST_MARGIN) * (shared_oom ? 2 : 1);
	return less(headroom, margin);
}

/** Page cache counts as used, but the kernel can drop what is clean: at no cost if it is idle. */
static void limit_room(struct memory_room *room, struct cgroup *group, uint64_t limit, uint64_t own_mapped)
{
	uint64_t used = memory_used(group);
	const char *stat = cgroup_text(group, "memory.stat");
	uint64_t idle = idle_cache(group, stat);
	uint64_t active = keyed_number(stat, group->is_v1 ? "total_active_file " : "active_file ");
	uint64_t mapped = less(keyed_number(stat, group->is_v1 ? "total_mapped_file " : "file_mapped "), own_mapped);
	uint64_t dirty = keyed_number(stat, group->is_v1 ? "total_dirty " : "file_dirty ") +
			 keyed_number(stat, group->is_v1 ? "total_writeback " : "file_writeback ");
	room->dirty = MAX(room->dirty, dirty);
	uint64_t bytes = less_margin(less(limit + less(idle, dirty), used), limit, room->shared_oom);
	uint64_t to_brink = less(limit + less(idle + less(active, mapped), dirty), used);
	room->bytes = MIN(room->bytes, bytes);
	room->to_brink = MIN(room->to_brink, to_brink);
}

/** Takes over @innermost. The pages of files that only we have mapped, @own_mapped, are of no use to anyone else. */
static struct memory_room room_in(struct cgroup innermost, uint64_t own_mapped)
{
	AUTO(drop_memory) char *machine = read_text(AT_FDCWD, "/proc/meminfo");
	struct memory_room room = { .to_brink = UNLIMITED };
	if (keyed_text(machine, "MemAvailable:"))
		room.to_brink = keyed_number(machine, "MemAvailable:") * KIB;
	room.bytes = less_margin(room.to_brink, keyed_number(machine, "MemTotal:") * KIB, false);

	AUTO(cgroup_deinit) struct cgroup group = innermost;
	for (; group.path; cgroup_step_up(&group)) {
		room.shared_oom |= *cgroup_text(&group, "memory.oom.group") == '1';
		// Past memory.high nobody is killed, but everybody is slowed down.
		uint64_t hard = memory_limit(&group);
		uint64_t soft = cgroup_limit(&group, "memory.high");
		uint64_t limit = MIN(hard, soft);
		if (limit != UNLIMITED)
			limit_room(&room, &group, limit, own_mapped);
	}
	return room;
}

struct memory_room cgroup_room(const char *proc_folder)
{
	AUTO(drop_memory) char *path = xasprintf("%s/status", proc_folder);
	AUTO(drop_memory) char *status = read_text(AT_FDCWD, path);
	return room_in(cgroup_find_at(proc_folder, "memory"), keyed_number(status, "RssFile:") * KIB);
}

struct memory_room cgroup_room_of(const struct process *process)
{
	return room_in(memory_group_of(process), 0);
}

unsigned cgroup_cpus(const char *proc_folder)
{
	uint64_t least = UINT_MAX;
	AUTO(cgroup_deinit) struct cgroup group = cgroup_find_at(proc_folder, "cpu");
	for (; group.path; cgroup_step_up(&group)) {
		// cpu.max is "quota period".
		uint64_t quota = cgroup_limit(&group, group.is_v1 ? "cpu.cfs_quota_us" : "cpu.max");
		const char *text = cgroup_text(&group, group.is_v1 ? "cpu.cfs_period_us" : "cpu.max");
		uint64_t period = strtoull(group.is_v1 ? text : strchrnul(text, ' '), NULL, 10);
		if (quota != UNLIMITED && period)
			least = MIN(least, (quota + period - 1) / period);
	}
	return (unsigned)least;
}
