#include "process/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/thread.h"

#define WATCH_INTERVAL_MS 10
#define STRAGGLER_INTERVAL (MILLISECOND / 20)

struct tracer {
	const struct tracer_job *job;
	struct map seen;
	struct u32_vec running; // interrupted, but not yet stopped
	struct thread_vec stopped;
};

static void exit_if_parent_is_suspended(const struct tracer_job *job)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/stat", job->parent);
	if (process_state(AT_FDCWD, path) == 'T')
		_exit(TRACER_PARENT_SUSPENDED);
}

static bool thread_is_dead(const struct tracer *tracer, uint32_t tid)
{
	char name[32];
	snprintf(name, sizeof(name), "task/%u/stat", tid);
	char state = process_state(tracer->job->process->folder, name);
	return !state || state == 'Z' || state == 'X';
}

/** Returns errno, or 0. */
static int interrupt_new_threads(struct tracer *tracer)
{
	AUTO(u32_vec_deinit) struct u32_vec listed = { 0 };
	proc_list_ids(tracer->job->process->folder, "task", &listed);
	VEC_FOR_EACH (tid, &listed) {
		if (!map_add(&tracer->seen, *tid))
			continue;
		int code = ptrace(PTRACE_SEIZE, *tid, NULL, NULL) == 0 ? 0 : errno;
		if (!code)
			u32_vec_push(&tracer->running, *tid);
		else if (code != ESRCH && !thread_is_dead(tracer, *tid))
			return code;
	}
	VEC_FOR_EACH (tid, &tracer->running)
		ptrace(PTRACE_INTERRUPT, *tid, NULL, NULL);
	return 0;
}

/** Tells whether the thread has stopped or ended. */
static bool collect_thread(struct tracer *tracer, uint32_t tid)
{
	// WNOWAIT leaves a signal that the thread stopped for in place, so the kernel delivers it however we exit.
	siginfo_t event = { 0 };
	if (waitid(P_PID, tid, &event, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
		return true;
	if (!event.si_pid)
		return thread_is_dead(tracer, tid);
	struct thread thread = { .outer_id = tid };
	if (thread_read_registers(&thread))
		thread_vec_push(&tracer->stopped, thread);
	return true;
}

static void await_stops(struct tracer *tracer)
{
	struct u32_vec *running = &tracer->running;
	while (running->count) {
		// The interrupted threads need a CPU to stop on.
		clock_sleep(STRAGGLER_INTERVAL);
		size_t kept = 0;
		for (size_t i = 0; i < running->count; i++)
			if (!collect_thread(tracer, running->items[i]))
				running->items[kept++] = running->items[i];
		running->count = kept;
		if (kept)
			exit_if_parent_is_suspended(tracer->job);
	}
}

/** A thread can start another before it stops, so this goes on until a listing shows nothing new. */
static int stop_all(struct tracer *tracer)
{
	for (;;) {
		size_t known = tracer->seen.count;
		int code = interrupt_new_threads(tracer);
		if (code)
			return code;
		if (tracer->seen.count == known)
			return tracer->stopped.count ? 0 : ESRCH;
		await_stops(tracer);
	}
}

/** SIGKILL is the one signal that also ends a tracer that has itself been stopped. */
static int die_after(int64_t limit)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	struct itimerspec when = { .it_value = clock_timespec(limit) };
	timer_t timer;
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 || timer_settime(timer, 0, &when, NULL) < 0)
		return errno;
	return 0;
}

void tracer_run(const struct tracer_job *job)
{
	// Out of reach of Ctrl-Z, and of `pkill -STOP heapwhy`.
	setsid();
	prctl(PR_SET_NAME, "hw-tracer");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != job->parent)
		_exit(TRACER_FAILED);

	struct tracer tracer = { .job = job };
	struct tracer_report report = { .started_at = clock_now() };
	report.os_code = die_after(job->limit);
	if (!report.os_code)
		report.os_code = stop_all(&tracer);
	report.thread_count = (uint32_t)tracer.stopped.count;
	size_t size = tracer.stopped.count * sizeof(struct thread);
	if (!report.os_code && error_discard(file_write_all(job->thread_file, tracer.stopped.items, size, "")))
		report.os_code = ENOMEM;
	if (send(job->channel, &report, sizeof(report), MSG_NOSIGNAL) < 0 || report.os_code)
		_exit(TRACER_FAILED);

	struct pollfd channel = { .fd = job->channel, .events = POLLIN };
	while (poll(&channel, 1, WATCH_INTERVAL_MS) <= 0)
		exit_if_parent_is_suspended(job);
	_exit(TRACER_RELEASED);
}
