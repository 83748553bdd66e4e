#include "process/container.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "process/file_root.h"

#define MOST_PROCESSES 1000
#define MOST_GROUPS 1000

/** Linux has had the sum since 5.18. */
static uint64_t kernel_bytes_v2(const char *stat)
{
	if (keyed_text(stat, "kernel "))
		return keyed_number(stat, "kernel ");
	return keyed_number(stat, "kernel_stack ") + keyed_number(stat, "pagetables ") + keyed_number(stat, "percpu ") +
	       keyed_number(stat, "slab ");
}

struct container_memory container_memory_at(struct cgroup *group, const char *status)
{
	bool is_v1 = group->is_v1;
	struct container_memory container = { .cgroup_version = is_v1 ? 1 : 2 };
	uint64_t *charges = container.charges;
	const char *stat = group->path ? cgroup_text(group, "memory.stat") : "";
	if (!*stat)
		return (struct container_memory){ 0 };
	uint64_t anonymous = keyed_number(stat, is_v1 ? "total_rss " : "anon ");
	uint64_t files = keyed_number(stat, is_v1 ? "total_cache " : "file ");
	uint64_t shared = keyed_number(stat, is_v1 ? "total_shmem " : "shmem ");
	uint64_t own_private = keyed_number(status, "RssAnon:") * KIB;
	uint64_t own_shared = keyed_number(status, "RssShmem:") * KIB;
	charges[CHARGE_OWN_PRIVATE] = MIN(own_private, anonymous);
	charges[CHARGE_OWN_SHARED] = MIN(own_shared, shared);
	charges[CHARGE_OTHER_PROCESSES] = anonymous - charges[CHARGE_OWN_PRIVATE];
	charges[CHARGE_PAGE_CACHE] = files - MIN(shared, files);
	charges[CHARGE_TMPFS] = shared - charges[CHARGE_OWN_SHARED];
	charges[CHARGE_KERNEL] = is_v1 ? cgroup_number(group, "memory.kmem.usage_in_bytes") : kernel_bytes_v2(stat);
	charges[CHARGE_SOCKETS] =
		is_v1 ? cgroup_number(group, "memory.kmem.tcp.usage_in_bytes") : keyed_number(stat, "sock ");
	container.idle_cache = cgroup_idle_cache(group, stat);

	// Version 1 counts sockets apart. And the files are not of one instant, so the parts can exceed the whole.
	container.used = cgroup_used(group) + (is_v1 ? charges[CHARGE_SOCKETS] : 0);
	uint64_t sum = 0;
	for (size_t i = 0; i < CHARGE_COUNT; i++)
		sum += charges[i];
	container.used = MAX(container.used, sum);
	if (container.used > MEMORY_MAP_MOST_BYTES)
		return (struct container_memory){ 0 };
	return container;
}

static void list_processes(const char *folder, pid_t own, struct string_pool *strings,
			   struct container_process_vec *others)
{
	AUTO(drop_memory) char *members = xasprintf("%s/cgroup.procs", folder);
	AUTO(u32_vec_deinit) struct u32_vec pids = { 0 };
	cgroup_read_pids(AT_FDCWD, members, &pids);
	for (size_t i = 0; i < pids.count && others->count < MOST_PROCESSES; i++) {
		uint32_t pid = pids.items[i];
		if (pid == (uint32_t)own)
			continue;
		AUTO(drop_memory) char *path = xasprintf("/proc/%u/status", pid);
		AUTO(drop_memory) char *status = proc_read_text(AT_FDCWD, path);
		const char *name = keyed_text(status, "Name:");
		if (!name)
			continue;
		name += strspn(name, "\t");
		uint32_t id = string_pool_id(strings, name, strcspn(name, "\n"));
		container_process_vec_push(others,
					   (struct container_process){ strings->strings.items[id],
								       keyed_number(status, "RssAnon:") * KIB, pid });
	}
}

/** In the group and all below it. */
static void list_others(const char *folder, pid_t own, struct string_pool *strings,
			struct container_process_vec *others)
{
	AUTO(string_pool_deinit) struct string_pool groups = { 0 };
	string_pool_add(&groups, folder);
	for (size_t i = 0; i < groups.strings.count && i < MOST_GROUPS; i++) {
		const char *group = groups.strings.items[i];
		list_processes(group, own, strings, others);
		DIR *listing = opendir(group);
		if (!listing)
			continue;
		for (const struct dirent *entry; (entry = readdir(listing));)
			if (entry->d_type == DT_DIR && *entry->d_name != '.')
				string_pool_format(&groups, "%s/%s", group, entry->d_name);
		closedir(listing);
	}
}

/** mountinfo writes a space as \040. */
static void unescape(char *text)
{
	char *to = text;
	for (; *text; text++) {
		bool is_code = *text == '\\' && strspn(text + 1, "01234567") >= 3;
		*to++ = is_code ? (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0')) : *text;
		text += is_code ? 3 : 0;
	}
	*to = 0;
}

/** A line of mountinfo is "id parent device root point options... - type source options". */
static void list_mounts(const struct process *process, struct string_pool *strings, struct tmpfs_mount_vec *mounts)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	AUTO(map_deinit) struct map devices = { 0 };
	if (error_discard(process_read_file(process, "mountinfo", &text)))
		return;
	AUTO(drop_memory) char *lines = buffer_take_text(&text);
	for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
		if (!strstr(line, " - tmpfs "))
			continue;
		for (int column = 0; column < 4; column++)
			strsep(&line, " ");
		char *point = strsep(&line, " ");
		if (!point)
			continue;
		unescape(point);
		AUTO(drop_fd) int fd = file_root_locate(process->root, point);
		struct statfs space;
		struct stat status;
		if (fd < 0 || fstatfs(fd, &space) < 0 || space.f_type != TMPFS_MAGIC || fstat(fd, &status) < 0)
			continue;
		uint64_t block = (uint64_t)space.f_bsize;
		if (space.f_blocks > space.f_bfree && map_add(&devices, status.st_dev))
			tmpfs_mount_vec_push(mounts, (struct tmpfs_mount){ string_pool_add(strings, point),
									   (space.f_blocks - space.f_bfree) * block,
									   space.f_blocks * block });
	}
}

struct container_memory container_memory_of(const struct process *process, struct string_pool *strings)
{
	struct container_memory container = { 0 };
	AUTO(buffer_deinit) struct buffer status = { 0 };
	uint64_t limit = 0;
	struct cgroup_meter *meter = cgroup_meter_create(process);
	AUTO(cgroup_deinit) struct cgroup group = cgroup_meter_charged(meter, &limit);
	cgroup_meter_destroy(meter);
	if (group.path && !error_discard(process_read_file(process, "status", &status)))
		container = container_memory_at(&group, buffer_text(&status));
	if (!container.cgroup_version)
		return container;
	container.limit = limit;
	list_others(group.path, process->pid, strings, &container.others);
	list_mounts(process, strings, &container.mounts);
	return container;
}
