#include "process/cgroup_meter.h"

#include <fcntl.h>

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
	AUTO(drop_memory) char *memberships = proc_read_text(meter->process->folder, "cgroup");
	if (strcmp(memberships, meter->memberships) == 0)
		return;
	cgroup_deinit(&meter->group);
	struct cgroup *group = &meter->group;
	*group = cgroup_of_memory(meter->process);
	char id[CONTAINER_ID_LENGTH + 1] = "";
	cgroup_find_container(memberships, id);
	// Inside a container, its group looks like the root. The real root of version 2 has no usage.
	meter->in_container = *id || (group->path && !group->is_v1 && strlen(group->path) == group->mount_length);
	free(meter->memberships);
	meter->memberships = TAKE(memberships);
}

struct cgroup cgroup_meter_charged(struct cgroup_meter *meter, uint64_t *limit)
{
	follow_process(meter);
	struct cgroup charged = { .is_v1 = meter->group.is_v1 };
	*limit = 0;
	if (!meter->group.path)
		return charged;
	AUTO(cgroup_deinit)
	struct cgroup group = { xstrdup(meter->group.path), meter->group.mount_length, .is_v1 = meter->group.is_v1 };
	for (; group.path; cgroup_step_up(&group)) {
		uint64_t own_limit = cgroup_own_limit(&group);
		if (own_limit != CGROUP_UNLIMITED && (!*limit || own_limit < *limit)) {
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
	AUTO(cgroup_deinit) struct cgroup group = cgroup_meter_charged(meter, &usage.limit);
	if (!group.path)
		return usage;
	uint64_t used = cgroup_used(&group), idle = cgroup_idle_cache(&group, cgroup_text(&group, "memory.stat"));
	usage.bytes = used - MIN(idle, used);
	return usage;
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
		.events = cgroup_open_file(folder, group->is_v1 ? "memory.oom_control" : "memory.events"),
		.usage = cgroup_open_file(folder, group->is_v1 ? "memory.usage_in_bytes" : "memory.current"),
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
	return cgroup_read_number(counters->folder, counters->is_v1 ? "memory.max_usage_in_bytes" : "memory.peak");
}

uint64_t cgroup_counters_limit(const struct cgroup_counters *counters)
{
	return cgroup_read_number(counters->folder, counters->is_v1 ? "memory.limit_in_bytes" : "memory.max");
}
