#include "process/cgroup.h"

#include <fcntl.h>
#include <limits.h>

#include "process/cgroup_folder.h"

// What is left alone is for the target's growth, and for our own small allocations.
#define LEAST_MARGIN (32 * MIB)
#define MOST_MARGIN GIB

/** Every container runtime puts the container's id in the name of its group. The last is the innermost. */
void cgroup_find_container(const char *memberships, char id[CONTAINER_ID_LENGTH + 1])
{
	for (const char *at = memberships; *at;) {
		size_t length = strspn(at, "0123456789abcdef");
		if (length == CONTAINER_ID_LENGTH)
			memcpy(id, at, length);
		at += MAX(length, 1);
	}
}

/** Over @start, which it takes over, and its ancestors; or 0. */
static uint64_t tightest_memory_limit(struct cgroup start)
{
	AUTO(cgroup_deinit) struct cgroup group = start;
	uint64_t least = CGROUP_UNLIMITED;
	for (; group.path; cgroup_step_up(&group)) {
		uint64_t limit = cgroup_own_limit(&group);
		least = MIN(least, limit);
	}
	return least == CGROUP_UNLIMITED ? 0 : least;
}

uint64_t cgroup_memory_limit(const char *proc_folder)
{
	return tightest_memory_limit(cgroup_find_at(proc_folder, "memory"));
}

struct cgroup_facts cgroup_facts_of(const struct process *process)
{
	struct cgroup_facts facts = { 0 };
	AUTO(drop_memory) char *memberships = proc_read_text(process->folder, "cgroup");
	cgroup_find_container(memberships, facts.container);
	facts.memory_limit = tightest_memory_limit(cgroup_of_memory(process));
	return facts;
}

static uint64_t less(uint64_t amount, uint64_t taken)
{
	return amount - MIN(taken, amount);
}

static uint64_t less_margin(uint64_t headroom, uint64_t limit, bool shared_oom)
{
	uint64_t margin = MIN(MAX(limit / 16, LEAST_MARGIN), MOST_MARGIN) * (shared_oom ? 2 : 1);
	return less(headroom, margin);
}

/** Page cache counts as used, but the kernel can drop what is clean: at no cost if it is idle. */
static void limit_room(struct memory_room *room, struct cgroup *group, uint64_t limit, uint64_t own_mapped)
{
	uint64_t used = cgroup_used(group);
	const char *stat = cgroup_text(group, "memory.stat");
	uint64_t idle = cgroup_idle_cache(group, stat);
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
	AUTO(drop_memory) char *machine = proc_read_text(AT_FDCWD, "/proc/meminfo");
	struct memory_room room = { .to_brink = CGROUP_UNLIMITED };
	if (keyed_text(machine, "MemAvailable:"))
		room.to_brink = keyed_number(machine, "MemAvailable:") * KIB;
	room.bytes = less_margin(room.to_brink, keyed_number(machine, "MemTotal:") * KIB, false);

	AUTO(cgroup_deinit) struct cgroup group = innermost;
	for (; group.path; cgroup_step_up(&group)) {
		room.shared_oom |= *cgroup_text(&group, "memory.oom.group") == '1';
		// Past memory.high nobody is killed, but everybody is slowed down.
		uint64_t hard = cgroup_own_limit(&group);
		uint64_t soft = cgroup_limit(&group, "memory.high");
		uint64_t limit = MIN(hard, soft);
		if (limit != CGROUP_UNLIMITED)
			limit_room(&room, &group, limit, own_mapped);
	}
	return room;
}

struct memory_room cgroup_room(const char *proc_folder)
{
	AUTO(drop_memory) char *path = xasprintf("%s/status", proc_folder);
	AUTO(drop_memory) char *status = proc_read_text(AT_FDCWD, path);
	return room_in(cgroup_find_at(proc_folder, "memory"), keyed_number(status, "RssFile:") * KIB);
}

struct memory_room cgroup_room_of(const struct process *process)
{
	return room_in(cgroup_of_memory(process), 0);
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
		if (quota != CGROUP_UNLIMITED && period)
			least = MIN(least, (quota + period - 1) / period);
	}
	return (unsigned)least;
}
