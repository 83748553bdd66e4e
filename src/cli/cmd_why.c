#include <errno.h>
#include <signal.h>

#include "cli/command.h"
#include "cli/terminal.h"
#include "query/why.h"

#define DEFAULT_DURATION (30 * SECOND)
#define MOST_SKIPPED 6 // snapshots that fail. Together they make a watch longer by half
#define PARTS (PART_SLOTS | PART_VALUES)

struct investigation {
	const struct arguments *arguments;
	struct source *sources[2];
	struct history history;
	struct diagnosis diagnosis;
	struct why_question question;
	struct answer answer;
	unsigned skipped; // snapshots of a watched process that failed
};

static void investigation_deinit(struct investigation *why)
{
	answer_deinit(&why->answer);
	diagnosis_deinit(&why->diagnosis);
	history_deinit(&why->history);
	source_destroy(why->sources[0]);
	source_destroy(why->sources[1]);
}

static struct error *examine(struct investigation *why, const struct source *source, const struct snapshot *snapshot,
			     bool may_be_last)
{
	if (source_is_live(source)) {
		why->question.paused += snapshot->total_pause;
		why->question.stop_count += snapshot->stop_count;
		why->question.longest_pause = MAX(why->question.longest_pause, snapshot->pause);
	}
	answer_warn_of(&why->answer, snapshot, why->sources[1] ? source_argument(source) : NULL);
	answer_warn_of_missing(&why->answer, snapshot, MISSING_FIELDS);
	if (may_be_last)
		return history_add_and_diagnose(&why->history, snapshot, why->arguments->top, &why->diagnosis);
	return history_add(&why->history, snapshot);
}

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal)
{
	(void)signal;
	interrupted = true;
}

static bool target_is_gone(const struct investigation *why)
{
	return kill((pid_t)strtol(why->question.subject.source, NULL, 10), 0) < 0 && errno == ESRCH;
}

/** Gives false on Ctrl-C, which asks for the answer now. During a snapshot it ends heapwhy as always. */
static bool wait_until(const struct investigation *why, int64_t time, int64_t end)
{
	struct sigaction before;
	sigaction(SIGINT, NULL, &before);
	if (before.sa_handler != SIG_IGN)
		sigaction(SIGINT, &(struct sigaction){ .sa_handler = note_interrupt }, NULL);
	for (int64_t now = clock_now(); now < time && !interrupted && !target_is_gone(why); now = clock_now()) {
		terminal_progress("Watching %s (pid %u): %u snapshot%s so far, %s%lld s to go",
				  why->history.process.name, why->history.process.pid, why->history.count,
				  text_plural(why->history.count), why->skipped ? "some skipped, " : "",
				  (long long)((end - now + SECOND - 1) / SECOND));
		clock_sleep(MIN(time - now, SECOND));
	}
	sigaction(SIGINT, &before, NULL);
	return !interrupted;
}

/** Spreads the remaining snapshots evenly, and takes fewer of a heap on which each takes @cost. */
static int64_t plan_next(unsigned taken, int64_t last, int64_t end, int64_t cost)
{
	// The target is left alone for at least half of the time.
	int64_t affordable = (end - last) / MAX(2 * cost, 1);
	int64_t least = taken < TREND_LEAST_SAMPLES ? TREND_LEAST_SAMPLES - taken : 1;
	return last + (end - last) / MIN(MAX(affordable, least), TREND_MOST_SAMPLES - taken);
}

/**
 * Warns of a snapshot that failed, and gives whether to go on. A target that exits is no reason to throw away what it
 * has shown: it may have run out of memory.
 */
static bool skip_snapshot(struct investigation *why, struct error *error)
{
	bool may_go_on = why->skipped < MOST_SKIPPED;
	AUTO(drop_source) struct source *again = NULL;
	if (error_discard(source_open(why->question.subject.source, &why->arguments->capture, &again))) {
		why->question.subject.source = NULL;
		may_go_on = false;
	}
	AUTO(drop_memory)
	char *cause = xasprintf("%s%s%s", error->message, error->hint ? ". " : "", error->hint ?: "");
	error_destroy(error);
	if (!may_go_on)
		answer_warn(&why->answer, "stopped after %u snapshot%s: %s", why->history.count,
			    text_plural(why->history.count), cause);
	else
		answer_warn(&why->answer, "skipped snapshot %u: %s", why->history.count + ++why->skipped, cause);
	return may_go_on;
}

/** Sets @taken to the moment that the snapshot shows, or leaves it if the snapshot is given as @failure. */
static struct error *take_snapshot(struct investigation *why, int64_t *taken, struct error **failure)
{
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	*failure = source_load(why->sources[0], SOURCE_LAST, PARTS, &snapshot);
	if (*failure)
		return why->history.count ? NULL : TAKE(*failure);
	*taken = MAX(*taken, clock_now() - MAX(clock_wall() - snapshot->taken_at, 0));
	return examine(why, why->sources[0], snapshot, true);
}

static struct error *watch(struct investigation *why)
{
	int64_t due = 0, end = 0, duration = MIN(why->arguments->duration ?: DEFAULT_DURATION, INT64_MAX / 4);
	why->question.subject.source = source_argument(why->sources[0]);
	why->question.is_watched = true;
	terminal_progress("Taking a snapshot of %s", why->question.subject.source);
	for (;;) {
		int64_t started = clock_now(), taken = started;
		struct error *failure = NULL;
		TRY(take_snapshot(why, &taken, &failure));
		// Counted from the first snapshot's moment, so that the window is never shorter than was asked for.
		end = end ?: taken + duration + MILLISECOND;
		bool is_over = due >= end || why->history.count == TREND_MOST_SAMPLES;
		if (failure) {
			if (!skip_snapshot(why, failure))
				return NULL;
			// The rest are put off, since snapshots that are crowded together would show no growth.
			due = clock_now() + duration / MOST_SKIPPED / 2;
			end += due - started;
		} else if (is_over && why->history.count >= TREND_LEAST_SAMPLES) {
			return NULL;
		} else {
			due = plan_next(why->history.count, MIN(taken, end), end, clock_now() - started);
		}
		if (!wait_until(why, due, end)) {
			answer_warn(&why->answer, "interrupted after %u snapshot%s", why->history.count,
				    text_plural(why->history.count));
			return NULL;
		}
	}
}

/** An argument that opens snapshot @index of @source again. */
static const char *name_snapshot(struct investigation *why, const struct source *source, size_t index)
{
	if (index + 1 == source_snapshot_count(source))
		return source_argument(source);
	return string_pool_format(&why->answer.strings, "%s:%zu", source_argument(source), index + 1);
}

/** Reads the snapshots of both sources as one series, or as many as a history holds, evenly spaced. */
static struct error *compare(struct investigation *why)
{
	size_t in_first = source_snapshot_count(why->sources[0]);
	size_t total = in_first + (why->sources[1] ? source_snapshot_count(why->sources[1]) : 0);
	size_t count = MAX(MIN(total, TREND_MOST_SAMPLES), 1);
	why->question.available = total;
	for (size_t i = 0; i < count; i++) {
		size_t position = count > 1 ? i * (total - 1) / (count - 1) : 0;
		bool is_second = position >= in_first && why->sources[1];
		struct source *source = why->sources[is_second];
		size_t index = is_second ? position - in_first : position;
		why->question.subject.source = name_snapshot(why, source, index);
		if (!i && count > 1 && !source_is_live(source))
			why->question.baseline = why->question.subject.source;

		terminal_progress(source_is_live(source) ? "Taking a snapshot of %s" : "Reading %s",
				  why->question.subject.source);
		AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
		TRY(source_load(source, index, PARTS, &snapshot));
		TRY(examine(why, source, snapshot, i + 1 == count));
	}
	return NULL;
}

static struct error *run_why(const struct arguments *arguments)
{
	AUTO(investigation_deinit) struct investigation why = { .arguments = arguments };
	TRY(source_open(arguments_operand(arguments, 0), &arguments->capture, &why.sources[0]));
	if (arguments_operand(arguments, 1))
		TRY(source_open(arguments_operand(arguments, 1), &arguments->capture, &why.sources[1]));
	bool is_watched = source_is_live(why.sources[0]) && !why.sources[1];
	if (arguments->duration && !is_watched)
		return error_hint(error_usage("--duration is for watching one live process"),
				  "Leave it out to compare these snapshots.");
	why.question.subject = (struct subject){ .sysroot = arguments->capture.sysroot, .dac = arguments->capture.dac };
	TRY(is_watched ? watch(&why) : compare(&why));

	why.question.history = &why.history;
	why.question.diagnosis = &why.diagnosis;
	query_why(&why.question, &why.answer);
	return command_print(arguments, &why.answer);
}

const struct command why_command = {
	.name = "why",
	.usage = "[SOURCE [SOURCE2]] [--duration D]",
	.summary = "Tell whether memory leaks, and which field holds what grows",
	.details =
		"A live process is watched for D (default 30s), in four to seven snapshots. A recording gives its own\n"
		"snapshots. Two files, the older first, show what grew, and one shows the largest holders.\n",
	.options = " duration top" OPTIONS_ANSWER OPTIONS_CAPTURE,
	.most_operands = 2,
	.run = run_why,
};
