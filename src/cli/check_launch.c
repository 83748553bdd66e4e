#include "cli/check_launch.h"

#include "analysis/heap_peak.h"
#include "cli/record_options.h"
#include "cli/stop.h"
#include "cli/terminal.h"
#include "cli/why_target.h"

#define POLL_INTERVAL (10 * MILLISECOND)
#define LONGEST_INTERVAL (5 * SECOND)
#define PATIENCE (30 * SECOND) // for a command that may never end
#define LEAST_RISE (4 * MIB)

struct launch_watch {
	struct check *check;
	const struct arguments *arguments;
	struct why_target target;
	struct heap_peak peak;
	struct process *app; // the latest of the command's .NET programs
	int64_t began;       // when the first had a runtime, or 0
	int64_t due;
	uint64_t resident; // before the last snapshot
	bool has_exit_snapshot;
	bool has_last_snapshot; // at the end of --duration
	bool missed_an_exit;    // of a program before the latest
	struct error *failure;  // of the last snapshot that failed while the app lived on
};

static void launch_watch_deinit(struct launch_watch *watch)
{
	why_target_deinit(&watch->target);
	heap_peak_deinit(&watch->peak);
	process_destroy(watch->app);
	error_destroy(watch->failure);
}

static struct error *take_snapshot(struct launch_watch *watch, unsigned exit_snapshots)
{
	struct check *check = watch->check;
	int64_t started = clock_now();
	watch->resident = process_resident_bytes(watch->app);
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	AUTO(drop_error)
	struct error *error = why_target_snapshot(&watch->target, PART_SLOTS | PART_ORIGINS, &snapshot);
	bool is_at_exit = recorder_status(watch->target.recorder).exit_snapshots > exit_snapshots;
	if (snapshot) {
		watch->has_exit_snapshot = is_at_exit;
		TRY(check_examine(check, snapshot));
		heap_peak_add_snapshot(&watch->peak, snapshot, check->live_bytes, is_at_exit);
	} else if (!process_has_exited(watch->app)) {
		error_destroy(watch->failure);
		watch->failure = TAKE(error);
	}
	// Often at first, for a program that soon ends. It is left alone for at least half of the time.
	int64_t now = clock_now();
	watch->due = now + MAX(now - started, MIN((now - watch->began) / 4, LONGEST_INTERVAL));
	return NULL;
}

/** A peak that lasts for less than the time between snapshots still shows in the resident memory. */
static bool has_risen(const struct launch_watch *watch)
{
	return process_resident_bytes(watch->app) > watch->resident + MAX(watch->resident / 8, LEAST_RISE);
}

static struct error *look(struct launch_watch *watch)
{
	struct recorder_status status = recorder_status(watch->target.recorder);
	if (!status.has_runtime || status.has_ended)
		return NULL;
	if (!watch->app || watch->app->pid != status.pid) {
		watch->missed_an_exit |= watch->app && !watch->has_exit_snapshot;
		process_destroy(TAKE(watch->app));
		watch->has_exit_snapshot = false;
		if (error_discard(process_open(status.pid, &watch->app))) {
			watch->missed_an_exit = true;
			return NULL;
		}
		watch->began = watch->began ?: clock_now();
		watch->due = 0;
	}
	if (watch->has_exit_snapshot || !(status.is_exit_held || clock_now() >= watch->due || has_risen(watch)))
		return NULL;
	return take_snapshot(watch, status.exit_snapshots);
}

static bool is_over(const struct launch_watch *watch, int64_t launched)
{
	int64_t duration = watch->arguments->duration, now = clock_now();
	if (duration)
		return watch->began ? now - watch->began >= duration : now - launched >= MAX(duration, TIME_TO_BEGIN);
	bool is_broken = false;
	VEC_FOR_EACH (rule, &watch->check->rules)
		is_broken |= rule_is_exceeded(rule);
	return is_broken && now - launched >= PATIENCE;
}

static struct error *run_to_end(struct launch_watch *watch)
{
	struct why_target *target = &watch->target;
	int64_t launched = clock_now();
	bool has_explained = watch->arguments->duration;
	while (!child_wait(&target->child, 0) && !stop_wanted()) {
		why_target_poll(target);
		if (is_over(watch, launched)) {
			unsigned before = watch->check->snapshot_count;
			watch->due = 0;
			TRY(look(watch));
			watch->has_last_snapshot = watch->check->snapshot_count > before;
			return NULL;
		}
		TRY(look(watch));
		if (!has_explained && clock_now() - launched >= PATIENCE) {
			has_explained = true;
			terminal_note("waiting for the command to end; for a service, give --duration");
		}
		clock_sleep(POLL_INTERVAL);
	}
	return NULL;
}

void check_note_end(struct check *check, char **words, bool is_interrupted, int exit_code)
{
	if (is_interrupted) {
		check->doubt = "the check was interrupted";
		check->remedy = "Run it again, or shorten it with --duration.";
	} else if (exit_code) {
		check->doubt =
			string_pool_format(&check->answer->strings, "%s failed with exit code %d", *words, exit_code);
		check->remedy = "Its own output, on standard error, may say why. Make it succeed, and check again.";
	}
}

void check_note_rival(struct check *check)
{
	check_doubt(check, "the command ran several .NET programs at once, and only one at a time can be checked",
		    "Check each by itself, or have the command run them in turn.");
}

static void doubt_for_failure(struct check *check, const char *what, const struct error *failure)
{
	AUTO(drop_memory) char *doubt = xasprintf("%s: %s", what, failure->message);
	check_doubt(check, doubt, failure->hint ?: "Try `heapwhy snapshot` on the running program.");
}

static void note_gaps(struct launch_watch *watch, bool has_ended)
{
	struct check *check = watch->check;
	const struct error *failure = watch->failure;
	bool has_seen_end = watch->has_exit_snapshot || watch->has_last_snapshot;
	if (check->doubt)
		return;
	if (failure && !check->snapshot_count)
		doubt_for_failure(check, "no snapshot could be taken", failure);
	else if (!check->snapshot_count)
		check_doubt(check,
			    has_ended ? "the command ended before a .NET program of it could be examined"
				      : "the command started no .NET program in time",
			    "After -- comes the app or its launcher, and it must stay until the app has ended. "
			    "Without the agent, the app must run for a second or more.");
	else if (!has_ended && !has_seen_end && failure)
		doubt_for_failure(check, "the last snapshot could not be taken", failure);
	else if (!has_seen_end || watch->missed_an_exit)
		check_doubt(check, "no snapshot could be taken as a program ended, so its last moments are not known",
			    "That takes the agent, and a program that exits by itself. Or give a --duration that it "
			    "outlasts.");
	if (failure && check->snapshot_count)
		answer_warn(check->answer, "not every snapshot could be taken: %s", failure->message);
}

static void pass_on_warnings(const struct activity *activity, struct answer *answer)
{
	// No rule rests on the list of GCs.
	VEC_FOR_EACH (warning, &activity->stacks->warnings)
		if (!starts_with(*warning, "GCs "))
			answer_warn(answer, "%s", *warning);
}

struct error *check_launch(struct check *check, const struct arguments *arguments)
{
	AUTO(launch_watch_deinit)
	struct launch_watch watch = { .check = check, .arguments = arguments, .peak = heap_peak_make() };
	watch.target = (struct why_target){
		.options = { .no_native = true, .holds_exit = true, .capture = arguments->capture },
		.ticks = &watch.peak.sink,
		.answer = check->answer,
	};
	stop_catch_signals();
	TRY(why_target_launch(&watch.target, arguments->launch));
	stop_begin(0, false);
	TRY(run_to_end(&watch));

	bool has_ended = child_wait(&watch.target.child, 0);
	check_note_end(check, arguments->launch, stop_wanted(), has_ended ? watch.target.child.exit_code : 0);
	const struct activity *activity = why_target_finish(&watch.target);
	if (activity)
		pass_on_warnings(activity, check->answer);
	check->peak_bytes = heap_peak_bytes(&watch.peak);
	check->unexplained_peak = heap_peak_unexplained(&watch.peak);
	note_gaps(&watch, has_ended);
	if (recorder_status(watch.target.recorder).has_rival)
		check_note_rival(check);
	return NULL;
}
