#include "process/thread_clocks.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"

#define STAT_FIELDS_BEFORE_TIMES 11 // after the name

static bool read_thread_file(const struct process *process, uint32_t id, const char *name, char *text, size_t size)
{
	char path[48];
	snprintf(path, sizeof(path), "task/%u/%s", id, name);
	AUTO(drop_fd) int fd = openat(process->folder, path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
	text[MAX(length, 0)] = '\0';
	return length > 0;
}

/** For a kernel without scheduler statistics. It counts in ticks of 10 ms. */
static bool read_coarse_time(const struct process *process, struct thread_clock *clock)
{
	char text[512];
	char *at = read_thread_file(process, clock->id, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;
	for (int i = 0; at && i <= STAT_FIELDS_BEFORE_TIMES; i++)
		at = strchr(at + 1, ' ');
	if (!at)
		return false;
	uint64_t ticks = strtoull(at, &at, 10);
	clock->cpu = (ticks + strtoull(at, NULL, 10)) * (SECOND / sysconf(_SC_CLK_TCK));
	return true;
}

static bool read_times(const struct process *process, struct thread_clock *clock)
{
	char text[96];
	read_thread_file(process, clock->id, "schedstat", text, sizeof(text));
	clock->cpu = strtoull(text, NULL, 10);
	return clock->cpu || read_coarse_time(process, clock);
}

/** A thread is named soon after it starts, and seldom again: so it is asked each time that its CPU time has doubled. */
static void read_name(const struct process *process, struct thread_clock *clock)
{
	char name[sizeof(clock->name)];
	clock->is_renamed = false;
	if (clock->cpu < 2 * clock->named_at || !read_thread_file(process, clock->id, "comm", name, sizeof(name)))
		return;
	name[strcspn(name, "\n")] = '\0';
	clock->named_at = clock->cpu;
	clock->is_renamed = strcmp(name, clock->name) != 0;
	memcpy(clock->name, name, sizeof(name));
}

void thread_clocks_read(struct thread_clocks *clocks)
{
	const struct process *process = clocks->process;
	AUTO(u32_vec_deinit) struct u32_vec ids = { 0 };
	proc_list_ids(process->folder, "task", &ids);
	u32_vec_sort(&ids, compare_u32);
	AUTO(thread_clock_vec_deinit) struct thread_clock_vec earlier = clocks->threads;
	clocks->threads = (struct thread_clock_vec){ 0 };
	size_t next = 0;
	VEC_FOR_EACH (id, &ids) {
		while (next < earlier.count && earlier.items[next].id < *id)
			next++;
		bool is_known = next < earlier.count && earlier.items[next].id == *id;
		struct thread_clock before = is_known ? earlier.items[next] : (struct thread_clock){ .id = *id };
		struct thread_clock now = before;
		if (!now.inner_id)
			now.inner_id = process_inner_thread_id(process, (pid_t)*id);
		if (!now.inner_id || !read_times(process, &now))
			continue;
		now.cpu_change = now.cpu - MIN(before.cpu, now.cpu);
		read_name(process, &now);
		thread_clock_vec_push(&clocks->threads, now);
	}
}

void thread_clocks_deinit(struct thread_clocks *clocks)
{
	thread_clock_vec_deinit(&clocks->threads);
}

static int64_t monotonic_offset(int folder, const char *path)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	const char *numbers = error_discard(file_read_all_at(folder, path, &text))
				      ? NULL
				      : keyed_text(buffer_text(&text), "monotonic");
	if (!numbers)
		return 0;
	char *rest = NULL;
	int64_t seconds = strtoll(numbers, &rest, 10);
	return seconds * SECOND + strtoll(rest, NULL, 10);
}

int64_t process_clock_offset(const struct process *process)
{
	return monotonic_offset(process->folder, "timens_offsets") -
	       monotonic_offset(AT_FDCWD, "/proc/self/timens_offsets");
}
