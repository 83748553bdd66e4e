#include "cli/why_watch.h"

#include <signal.h>

#include "cli/record_options.h"
#include "cli/terminal.h"
#include "cli/why_target.h"

#define DEFAULT_DURATION (30 * SECOND)
#define MOST_SKIPPED 6 // snapshots that fail. Together they make a watch longer by half
#define POLL_INTERVAL (50 * MILLISECOND)
#define TIME_TO_START_UP SECOND

struct watch {
	struct investigation *why;
	struct why_target target;
	int64_t duration;
	unsigned skipped;
};

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal)
{
	(void)signal;
	interrupted = true;
}

/** Gives what the signal did before. */
static struct sigaction catch_signal(int number)
{
	struct sigaction before;
	sigaction(number, NULL, &before);
	if (before.sa_handler != SIG_IGN)
		sigaction(number, &(struct sigaction){ .sa_handler = note_interrupt, .sa_flags = SA_RESTART }, NULL);
	return before;
}

static void show_progress(const struct watch *watch, int64_t left)
{
	const struct process *process = watch->target.process;
	unsigned count = watch->why->history.count;
	// It would be mixed with the output of a launched command.
	if (!watch->target.child.pid)
		terminal_progress("Watching %s (pid %d): %u snapshot%s so far, %s%lld s to go", process->name,
				  process->pid, count, text_plural(count), watch->skipped ? "some skipped, " : "",
				  (long long)((MAX(left, 0) + SECOND - 1) / SECOND));
}

static void warn_of_end(struct watch *watch)
{
	struct child *child = &watch->target.child;
	struct answer *answer = &watch->why->answer;
	unsigned count = watch->why->history.count;
	watch->why->is_interrupted = interrupted;
	watch->why->has_target_ended = !interrupted;
	if (interrupted)
		answer_warn(answer, "interrupted after %u snapshot%s", count, text_plural(count));
	else if (child->pid && child_wait(child, SECOND))
		answer_warn(answer, "stopped after %u snapshot%s: %s ended with exit code %d", count,
			    text_plural(count), *watch->why->arguments->launch, child->exit_code);
	else
		answer_warn(answer, "stopped after %u snapshot%s: the process has ended", count, text_plural(count));
	watch->why->exit_code = child->exit_code;
}

/**
 * Gives false on Ctrl-C, which asks for the answer now, and if the target ends. That is no reason to throw away what it
 * has shown: it may have run out of memory. During a snapshot, Ctrl-C ends heapwhy as always.
 */
static bool wait_until(struct watch *watch, int64_t time, int64_t end)
{
	struct sigaction before = catch_signal(SIGINT);
	bool goes_on = true;
	while ((goes_on = !interrupted && !why_target_poll(&watch->target))) {
		int64_t now = clock_now();
		// Even if the next snapshot is overdue, as each one is on a busy machine.
		show_progress(watch, end - now);
		if (now >= time)
			break;
		clock_sleep(MIN(time - now, 4 * POLL_INTERVAL));
	}
	sigaction(SIGINT, &before, NULL);
	if (!goes_on)
		warn_of_end(watch);
	return goes_on;
}

/** A program that starts no runtime is watched here, to the end. Tells whether there is one to take snapshots of. */
static bool await_runtime(struct watch *watch)
{
	struct why_target *target = &watch->target;
	int64_t end = clock_now() + MAX(TIME_TO_BEGIN, watch->duration);
	for (pid_t watched = 0; !target->has_runtime;) {
		if (target->process && target->process->pid != watched) {
			watched = target->process->pid;
			end = clock_now() + watch->duration;
		}
		if (clock_now() >= end || !wait_until(watch, clock_now() + POLL_INTERVAL, end))
			return false;
	}
	return !target->child.pid || wait_until(watch, clock_now() + MIN(TIME_TO_START_UP, watch->duration), end);
}

/** Spreads the remaining snapshots evenly, and takes fewer of a heap on which each takes @cost. */
static int64_t plan_next(unsigned taken, int64_t last, int64_t end, int64_t cost)
{
	// The target is left alone for at least half of the time.
	int64_t affordable = (end - last) / MAX(2 * cost, 1);
	int64_t least = taken < TREND_LEAST_SAMPLES ? TREND_LEAST_SAMPLES - taken : 1;
	return last + (end - last) / MIN(MAX(affordable, least), TREND_MOST_SAMPLES - taken);
}

/** Warns of a snapshot that failed, and gives whether to go on. */
static bool skip_snapshot(struct watch *watch, const struct error *error)
{
	struct answer *answer = &watch->why->answer;
	unsigned count = watch->why->history.count;
	if (why_target_poll(&watch->target)) {
		warn_of_end(watch);
		return false;
	}
	AUTO(drop_memory) char *cause = error_text(error);
	if (watch->skipped == MOST_SKIPPED) {
		answer_warn(answer, "stopped after %u snapshot%s: %s", count, text_plural(count), cause);
		watch->why->has_given_up = true;
		return false;
	}
	answer_warn(answer, "skipped snapshot %u: %s", count + ++watch->skipped, cause);
	return true;
}

/** Sets @taken to the moment that the snapshot shows, or leaves it if the snapshot is given as @failure. */
static struct error *take_snapshot(struct watch *watch, bool is_last, int64_t *taken, struct error **failure)
{
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	*failure = why_target_snapshot(&watch->target, DIAGNOSIS_PARTS, &snapshot);
	// A command that we have started may only be too young, or have ended.
	if (*failure)
		return watch->why->history.count || watch->target.child.pid ? NULL : TAKE(*failure);
	*taken = MAX(*taken, clock_now() - MAX(clock_wall() - snapshot->taken_at, 0));
	return investigation_examine(watch->why, snapshot, NULL, true, is_last ? PLACE_LAST : PLACE_MAY_BE_LAST);
}

static struct error *take_snapshots(struct watch *watch)
{
	const struct history *history = &watch->why->history;
	for (int64_t due = 0, end = 0;;) {
		int64_t started = clock_now(), taken = started;
		AUTO(drop_error) struct error *failure = NULL;
		unsigned number = history->count + 1;
		bool is_last = number == TREND_MOST_SAMPLES || (number >= TREND_LEAST_SAMPLES && due >= end);
		TRY(take_snapshot(watch, is_last, &taken, &failure));
		// Counted from the first snapshot's moment, so that the window is never shorter than was asked for.
		end = end ?: taken + watch->duration + MILLISECOND;
		if (failure) {
			if (!skip_snapshot(watch, failure))
				return NULL;
			// The rest are put off, since snapshots that are crowded together would show no growth.
			due = clock_now() + watch->duration / MOST_SKIPPED / 2;
			end = history->count ? end + due - started : 0;
		} else if (is_last) {
			return NULL;
		} else {
			due = plan_next(history->count, MIN(taken, end), end, clock_now() - started);
		}
		if (!wait_until(watch, due, end))
			return NULL;
	}
}

static struct error *begin(struct watch *watch)
{
	const struct arguments *arguments = watch->why->arguments;
	if (!arguments->launch)
		return why_target_attach(&watch->target, arguments_operand(arguments, 0));
	// However heapwhy is stopped, it first ends the command and the app below it.
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP };
	for (size_t i = 0; i < ARRAY_LENGTH(signals); i++)
		catch_signal(signals[i]);
	return why_target_launch(&watch->target, arguments->launch);
}

static void watch_deinit(struct watch *watch)
{
	why_target_deinit(&watch->target);
}

struct error *investigation_watch(struct investigation *why)
{
	const struct arguments *arguments = why->arguments;
	const struct why_options *own = &why->watch;
	AUTO(watch_deinit)
	struct watch watch = {
		.why = why,
		.target = { { .no_native = own->no_native, .capture = arguments->capture },
			    &why->sites.sink,
			    &why->answer },
		.duration = MIN(arguments->duration ?: DEFAULT_DURATION, INT64_MAX / 4),
	};
	TRY(begin(&watch));
	if (await_runtime(&watch))
		TRY(take_snapshots(&watch));
	why->question.is_watched = true;
	why->question.launch = arguments->launch;
	if (!arguments->launch && !why_target_poll(&watch.target))
		why->question.subject.source =
			string_pool_format(&why->answer.strings, "%d", watch.target.process->pid);
	const struct activity *activity = why_target_finish(&watch.target);
	why->has_rival = watch.target.recorder && recorder_status(watch.target.recorder).has_rival;
	investigation_conclude(why, activity);
	if (activity || why->history.count)
		return NULL;
	return error_hint(
		error_not_found("%s started neither .NET nor a dynamically linked program that could be recorded",
				arguments->launch ? *arguments->launch : "the process"),
		"After -- comes the app or its launcher, such as: -- dotnet app.dll");
}
