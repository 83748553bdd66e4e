#include "capture/lineage.h"

#include "base/clock.h"

#define LONGEST_OVERLAP (10 * SECOND) // of a process and its restart

void lineage_deinit(struct lineage *lineage)
{
	buffer_deinit(&lineage->words);
	free(TAKE(lineage->pod));
}

static uint64_t user_of(const struct process *process)
{
	AUTO(buffer_deinit) struct buffer status = { 0 };
	error_discard(process_read_file(process, "status", &status));
	return keyed_number(buffer_text(&status), "Uid:");
}

/** The cgroup above its container's, to free(); NULL outside a container. */
static char *pod_of(const struct process *process)
{
	struct cgroup_facts facts = cgroup_facts_of(process);
	AUTO(buffer_deinit) struct buffer groups = { 0 };
	if (!*facts.container || error_discard(process_read_file(process, "cgroup", &groups)))
		return NULL;
	const char *text = buffer_text(&groups), *id = strstr(text, facts.container);
	const char *end = id ? memrchr(text, '/', (size_t)(id - text)) : NULL;
	const char *start = end ? memrchr(text, ':', (size_t)(end - text)) : NULL;
	return start ? xstrndup(start, (size_t)(end - start)) : NULL;
}

void lineage_follow(struct lineage *lineage, const struct process *process)
{
	AUTO(buffer_deinit) struct buffer words = { 0 };
	if (error_discard(process_read_file(process, "cmdline", &words)) || !words.size)
		return;
	lineage_deinit(lineage);
	buffer_append(&lineage->words, words.data, words.size);
	lineage->pid = process->pid;
	lineage->user = user_of(process);
	lineage->pod = pod_of(process);
	lineage->earliest_start = clock_read(CLOCK_BOOTTIME);
}

void lineage_note_end(struct lineage *lineage)
{
	int64_t lately = clock_read(CLOCK_BOOTTIME) - LONGEST_OVERLAP;
	lineage->earliest_start = MAX(lineage->earliest_start, lately);
}

static bool is_restart(const struct lineage *lineage, const struct process *process)
{
	AUTO(buffer_deinit) struct buffer words = { 0 };
	// One that was there before is another instance of the same program.
	bool is_new = process_age(process) <= clock_read(CLOCK_BOOTTIME) - lineage->earliest_start;
	if ((!is_new && process->pid != lineage->pid) || user_of(process) != lineage->user ||
	    error_discard(process_read_file(process, "cmdline", &words)) || words.size != lineage->words.size ||
	    memcmp(words.data, lineage->words.data, words.size) != 0)
		return false;
	AUTO(drop_memory) char *pod = pod_of(process);
	return !pod || !lineage->pod || strcmp(pod, lineage->pod) == 0;
}

bool lineage_admits(const struct lineage *lineage, const struct target *target)
{
	if (lineage->argument && !target_is_pid(lineage->argument) && target_matches(target, lineage->argument))
		return true;
	return lineage->words.size && is_restart(lineage, target->process);
}
