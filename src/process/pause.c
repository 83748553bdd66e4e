#include "process/pause.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/tracer.h"

struct error *pause_overrun_error(const struct pause *pause)
{
	struct error *error = error_create(ERROR_TIMEOUT,
					   "the snapshot needs process %d to stand still for longer than %g ms; "
					   "it is running again",
					   pause->process->pid, (double)pause->limit / MILLISECOND);
	return error_hint(error, "Raise --max-pause, for example to %llds.",
			  (long long)(4 * pause->limit / SECOND + 1));
}

static struct error *start_tracer(struct pause *pause, int thread_file)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_os(errno, "creating a socket");
	pause->channel = ends[0];
	AUTO(drop_fd) int far_end = ends[1];
	struct tracer_job job = { pause->process, pause->limit, getpid(), far_end, thread_file };
	pause->started_at = clock_now();
	pid_t child = fork();
	if (child < 0)
		return error_hint(error_os(errno, "starting a helper process"), "Raise the limit on processes.");
	if (child == 0) {
		drop_fd(&pause->channel);
		tracer_run(&job);
	}
	pause->tracer = child;
	return NULL;
}

/** Gives the tracer's wait status. */
static int end_tracer(struct pause *pause)
{
	int status = 0;
	drop_fd(&pause->channel);
	kill(pause->tracer, SIGCONT);
	while (waitpid(pause->tracer, &status, 0) < 0 && errno == EINTR)
		;
	pause->tracer = 0;
	pause->duration = clock_now() - pause->started_at;
	return status;
}

/** The tracer is killed at the limit, but could also have been by someone else. */
static struct error *killed_error(const struct pause *pause)
{
	if (clock_now() - pause->started_at >= pause->limit)
		return pause_overrun_error(pause);
	return error_hint(error_create(ERROR_OS,
				       "the helper that held process %d still was killed; the process is running again",
				       pause->process->pid),
			  "Try again. If memory is short, run heapwhy from outside the container.");
}

static bool receive_report(const struct pause *pause, struct tracer_report *report)
{
	// A stop signal to our process group can catch the tracer as it leaves, and then the group's SIGCONT misses it.
	struct pollfd channel = { .fd = pause->channel, .events = POLLIN };
	while (poll(&channel, 1, 100) <= 0)
		kill(pause->tracer, SIGCONT);
	return recv(pause->channel, report, sizeof(*report), 0) == sizeof(*report);
}

static struct error *refusal_error(const struct process *process, int code)
{
	AUTO(buffer_deinit) struct buffer status = { 0 };
	TRY(process_read_file(process, "status", &status));
	uint64_t other = keyed_number(buffer_text(&status), "TracerPid:");
	if (code != EPERM || !other)
		return process_error(process, code, "pausing");
	return error_hint(
		error_create(ERROR_OS, "process %d is already being traced by process %d", process->pid, (int)other),
		"Detach that debugger or tracer, or wait for it to finish, and try again.");
}

/** Leaves *@stopped false if the tracer gave up because we were suspended. */
static struct error *try_to_stop(struct pause *pause, struct thread_vec *threads, bool *stopped)
{
	AUTO(drop_fd) int thread_file = memfd_create("threads", MFD_CLOEXEC);
	if (thread_file < 0)
		return error_os(errno, "creating a file in memory");
	TRY(start_tracer(pause, thread_file));
	struct tracer_report report;
	if (!receive_report(pause, &report)) {
		int status = end_tracer(pause);
		bool suspended = WIFEXITED(status) && WEXITSTATUS(status) == TRACER_PARENT_SUSPENDED;
		return suspended ? NULL : killed_error(pause);
	}
	if (report.os_code) {
		end_tracer(pause);
		return refusal_error(pause->process, report.os_code);
	}
	pause->started_at = report.started_at;
	pause->deadline = report.started_at + pause->limit;
	threads->count = 0;
	thread_vec_reserve(threads, report.thread_count);
	size_t size = report.thread_count * sizeof(struct thread);
	threads->count = file_read_at(thread_file, threads->items, size, 0) / sizeof(struct thread);
	*stopped = true;
	return NULL;
}

struct error *pause_begin(struct pause *pause, const struct process *process, int64_t limit, struct thread_vec *threads)
{
	*pause = (struct pause){ .process = process, .limit = limit, .channel = -1 };
	for (bool stopped = false; !stopped;)
		TRY(try_to_stop(pause, threads, &stopped));
	return NULL;
}

struct error *pause_end(struct pause *pause, bool *held)
{
	int status = end_tracer(pause);
	*held = WIFEXITED(status) && WEXITSTATUS(status) == TRACER_RELEASED;
	// How long we slept through says nothing about how long the target stood still.
	if (!*held)
		pause->duration = 0;
	return WIFSIGNALED(status) ? killed_error(pause) : NULL;
}

void pause_deinit(struct pause *pause)
{
	if (pause->tracer)
		end_tracer(pause);
	drop_fd(&pause->channel);
}
