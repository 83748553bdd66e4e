#include "cli/watch_shift.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/output_file.h"
#include "base/short_text.h"
#include "capture/capture.h"
#include "capture/recorder/recorded.h"
#include "cli/record_loop.h"
#include "cli/terminal.h"
#include "cli/watch_child.h"
#include "cli/watch_store.h"
#include "formats/activity_appendix.h"
#include "formats/recording_writer.h"
#include "process/cgroup.h"

#define LOOK_INTERVAL SECOND        // while the recorder has its own witness
#define LEAST_RESPITE (10 * SECOND) // before another recorder follows one that was killed

/** In memory that the recorder shares with the watch. */
struct shift_report {
	bool is_complete;
	struct fate fate;
	char failure[512], hint[512];
	struct record_progress progress;
	struct totals_turn turn;
};

static struct error *record(const struct record_plan *plan, struct watch_shift *shift)
{
	AUTO(totals_keeper_deinit) struct totals_keeper keeper = { 0 };
	AUTO(record_loop_deinit) struct record_loop loop = { 0 };
	TRY(record_loop_init(&loop, plan));
	loop.progress = &shift->report->progress;
	keeper = totals_keeper_make(record_file_ticks(loop.file), shift->turn, shift->totals);
	tally_destroy(loop.tally);
	loop.tally = tally_create(&keeper.sink);
	struct error *error = record_attached(&loop, shift->process, false);
	struct tally_view view;
	tally_read(loop.tally, &view);
	shift->report->fate = view.fate;
	return error;
}

static struct error *visit(const struct record_plan *plan, struct watch_shift *shift)
{
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&output, shift->path));
	struct capture_options options = plan->recorder.capture;
	options.output_is_memory = file_is_in_memory(output.fd);
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(output.fd, shift->path);
	TRY(capture_live(shift->process, &options, recording_writer_sink(writer), &snapshot));
	TRY(recording_writer_commit(writer));
	if (recording_writer_size(writer) > plan->max_size)
		return error_hint(error_create(ERROR_OS, "its %s are more than --max-size allows one file",
					       text_bytes(recording_writer_size(writer)).text),
				  "Raise --max-size.");
	TRY(output_file_publish(&output));
	shift->report->progress.has_file = true;
	shift->report->progress.snapshots_ended = 1;
	terminal_note("snapshot 1: %s objects, %s, pause %s, in %s", text_count(snapshot->object_count).text,
		      text_bytes(snapshot->object_bytes).text, text_duration(snapshot->pause).text, shift->path);
	VEC_FOR_EACH (warning, &snapshot->warnings)
		terminal_warn("%s", *warning);
	return NULL;
}

static _Noreturn void be_recorder(struct record_plan plan, struct watch_shift *shift)
{
	plan.output = shift->path;
	plan.duration = 0;
	plan.shows_live = false;
	struct shift_report *report = shift->report;
	struct error *error = shift->is_visit ? visit(&plan, shift) : record(&plan, shift);
	if (error) {
		snprintf(report->failure, sizeof(report->failure), "%s", error->message);
		snprintf(report->hint, sizeof(report->hint), "%s", error->hint ?: "");
	}
	report->is_complete = true;
	_exit(EXIT_SUCCESS);
}

static struct watch_shift *begin(const struct record_plan *plan, struct process *process, char *path, bool is_visit)
{
	struct watch_shift *shift = xcalloc(1, sizeof(*shift));
	shift->process = process;
	shift->path = path;
	shift->is_visit = is_visit;
	shift->witness = oom_witness_create(process);
	if (plan->recorder.is_frugal)
		oom_witness_be_frugal(shift->witness);
	shift->totals = memfd_create("totals", MFD_CLOEXEC);
	shift->report = watch_child_share(sizeof(*shift->report));
	shift->turn = shift->report ? &shift->report->turn : NULL;
	const int kept[] = { process->folder, process->root, shift->totals };
	pid_t recorder = shift->report ? watch_child_fork(kept, ARRAY_LENGTH(kept)) : -1;
	if (!recorder)
		be_recorder(*plan, shift);
	if (recorder < 0)
		shift->failure = error_os(errno, "starting a recorder");
	else
		shift->recorder.pid = recorder;
	return shift;
}

struct watch_shift *watch_shift_begin(const struct record_plan *plan, struct process *process, char *path)
{
	return begin(plan, process, path, false);
}

struct watch_shift *watch_shift_visit(const struct record_plan *plan, struct process *process, char *path)
{
	return begin(plan, process, path, true);
}

void watch_shift_destroy(struct watch_shift *shift)
{
	if (!shift)
		return;
	child_deinit(&shift->recorder);
	if (shift->report)
		munmap(shift->report, sizeof(*shift->report));
	drop_fd(&shift->totals);
	oom_witness_destroy(shift->witness);
	process_destroy(shift->process);
	error_destroy(shift->failure);
	free(shift->path);
	free(shift);
}

static void take_report(struct watch_shift *shift)
{
	const struct shift_report *report = shift->report;
	shift->has_recording = report->progress.has_file;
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
	shift->has_recording = shift->report->progress.has_file;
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
	if (shift->is_stopping || !shift->report->progress.has_file || access(shift->path, F_OK) == 0 ||
	    errno != ENOENT)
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
	if (!shift->report->is_complete && shift->is_visit) {
		shift->failure =
			error_create(ERROR_OS, "heapwhy's process ended with code %d", shift->recorder.exit_code);
		return true;
	}
	if (!shift->report->is_complete)
		return step_without_recorder(shift);
	take_report(shift);
	return true;
}

static bool has_recorder(const struct watch_shift *shift)
{
	return shift->recorder.pid && !shift->recorder.ended;
}

static void signal_recorder(const struct watch_shift *shift, int number)
{
	if (has_recorder(shift))
		kill(shift->recorder.pid, number);
}

const struct record_progress *watch_shift_progress(const struct watch_shift *shift)
{
	static const struct record_progress none;
	return shift->report ? &shift->report->progress : &none;
}

bool watch_shift_is_recording(const struct watch_shift *shift)
{
	return has_recorder(shift) && shift->report->progress.has_begun && !shift->is_stopping;
}

void watch_shift_ask_snapshot(struct watch_shift *shift)
{
	if (has_recorder(shift))
		shift->snapshots_awaited = shift->report->progress.snapshots_begun + 1;
	signal_recorder(shift, SIGUSR1);
}

bool watch_shift_has_answered(const struct watch_shift *shift)
{
	return !has_recorder(shift) || shift->report->progress.snapshots_begun >= shift->snapshots_awaited;
}

bool watch_shift_is_in_snapshot(const struct watch_shift *shift)
{
	return has_recorder(shift) && shift->report->progress.snapshots_begun > shift->report->progress.snapshots_ended;
}

bool watch_shift_take_snapshot_news(struct watch_shift *shift)
{
	if (!shift->report || shift->report->progress.snapshots_ended == shift->snapshots_told)
		return false;
	shift->snapshots_told++;
	return !*shift->report->progress.failure;
}

void watch_shift_stop(struct watch_shift *shift)
{
	shift->is_stopping = true;
	signal_recorder(shift, SIGTERM);
}
