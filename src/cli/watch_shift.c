#include "cli/watch_shift.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "capture/recorder/recorded.h"
#include "cli/record_loop.h"
#include "cli/terminal.h"
#include "cli/watch_store.h"
#include "formats/activity_appendix.h"
#include "process/cgroup.h"

#define LOOK_INTERVAL SECOND        // while the recorder has its own witness
#define LEAST_RESPITE (10 * SECOND) // before another recorder follows one that was killed

/** In memory that the recorder shares with the watch. */
struct shift_report {
	bool is_complete, has_recording;
	struct fate fate;
	char failure[512], hint[512];
};

static struct error *record(const struct record_plan *plan, struct watch_shift *shift)
{
	AUTO(record_loop_deinit) struct record_loop loop = { 0 };
	TRY(record_loop_init(&loop, plan));
	struct error *error = record_attached(&loop, shift->process, false);
	struct tally_view view;
	tally_read(loop.tally, &view);
	shift->report->fate = view.fate;
	return error;
}

static _Noreturn void be_recorder(struct record_plan plan, struct watch_shift *shift, pid_t watch)
{
	// The terminal and its signals are the watch's, which passes each on once.
	setsid();
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != watch)
		_exit(EXIT_FAILURE);
	source_fit_to_machine();
	plan.output = shift->path;
	plan.duration = 0;
	plan.shows_live = false;
	struct shift_report *report = shift->report;
	plan.is_readable = &report->has_recording;
	struct error *error = record(&plan, shift);
	if (error) {
		snprintf(report->failure, sizeof(report->failure), "%s", error->message);
		snprintf(report->hint, sizeof(report->hint), "%s", error->hint ?: "");
	}
	report->is_complete = true;
	_exit(EXIT_SUCCESS);
}

struct watch_shift *watch_shift_begin(const struct record_plan *plan, struct process *process, char *path)
{
	struct watch_shift *shift = xcalloc(1, sizeof(*shift));
	shift->process = process;
	shift->path = path;
	shift->witness = oom_witness_create(process);
	void *shared = mmap(NULL, sizeof(*shift->report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	shift->report = shared == MAP_FAILED ? NULL : shared;
	// While it is ignored, the kernel throws exit codes away.
	signal(SIGCHLD, SIG_DFL);
	pid_t watch = getpid(), recorder = shift->report ? fork() : -1;
	if (!recorder)
		be_recorder(*plan, shift, watch);
	if (recorder < 0)
		shift->failure = error_os(errno, "starting a recorder");
	else
		shift->recorder.pid = recorder;
	return shift;
}

void watch_shift_destroy(struct watch_shift *shift)
{
	if (!shift)
		return;
	child_deinit(&shift->recorder);
	if (shift->report)
		munmap(shift->report, sizeof(*shift->report));
	oom_witness_destroy(shift->witness);
	process_destroy(shift->process);
	error_destroy(shift->failure);
	free(shift->path);
	free(shift);
}

static void take_report(struct watch_shift *shift)
{
	const struct shift_report *report = shift->report;
	shift->has_recording = report->has_recording;
	shift->fate = report->fate;
	if (*report->failure)
		shift->failure = error_create(ERROR_OS, "%s", report->failure);
	if (*report->hint)
		shift->failure = error_hint(shift->failure, "%s", report->hint);
}

/** Without an end, the file would suggest that a process which lived on was killed. */
static void end_recording(struct watch_shift *shift, bool has_ended)
{
	AUTO(mark_vec_deinit) struct mark_vec marks = { 0 };
	if (has_ended) {
		struct process_end end = oom_witness_conclude(shift->witness, -1);
		recorded_mark_end(&end, clock_now() - clock_wall(), &marks);
	}
	mark_vec_push(&marks, (struct mark){ MARK_END, clock_wall(), 0, 0, "" });
	shift->has_recording = shift->report->has_recording;
	if (!shift->has_recording)
		return;
	shift->failure = activity_append_marks(shift->path, &marks);
	shift->fate = watch_store_read_fate(shift->path);
}

static bool may_record_again(struct watch_shift *shift)
{
	if (clock_now() - shift->orphaned_at < LEAST_RESPITE || clock_now() < shift->next_look)
		return false;
	shift->next_look = clock_now() + LOOK_INTERVAL;
	return cgroup_room(CGROUP_OF_SELF).bytes > 0;
}

static bool step_without_recorder(struct watch_shift *shift)
{
	bool has_ended = oom_witness_poll(shift->witness);
	if (!shift->orphaned_at) {
		shift->orphaned_at = clock_now();
		terminal_warn("the recorder of %s (pid %d) ended with code %d%s", shift->process->name,
			      shift->process->pid, shift->recorder.exit_code,
			      shift->recorder.exit_code == 128 + SIGKILL ? ", as it is meant to when memory runs out"
									 : "");
	}
	if (!has_ended && !shift->is_stopping && !may_record_again(shift))
		return false;
	end_recording(shift, has_ended);
	return true;
}

/** The recorder would go on writing to a file that nobody finds. A new shift follows this one. */
static void look_for_file(struct watch_shift *shift)
{
	if (shift->is_stopping || !shift->report->has_recording || access(shift->path, F_OK) == 0 || errno != ENOENT)
		return;
	terminal_warn("%s was moved or removed, so a new recording begins", shift->path);
	watch_shift_stop(shift);
}

bool watch_shift_step(struct watch_shift *shift)
{
	if (shift->failure)
		return true;
	if (!child_wait(&shift->recorder, 0)) {
		if (clock_now() >= shift->next_look) {
			oom_witness_poll(shift->witness);
			look_for_file(shift);
			shift->next_look = clock_now() + LOOK_INTERVAL;
		}
		return false;
	}
	if (!shift->report->is_complete)
		return step_without_recorder(shift);
	take_report(shift);
	return true;
}

static void signal_recorder(const struct watch_shift *shift, int number)
{
	if (shift->recorder.pid && !shift->recorder.ended)
		kill(shift->recorder.pid, number);
}

void watch_shift_ask_snapshot(const struct watch_shift *shift)
{
	signal_recorder(shift, SIGUSR1);
}

void watch_shift_stop(struct watch_shift *shift)
{
	shift->is_stopping = true;
	signal_recorder(shift, SIGTERM);
}
