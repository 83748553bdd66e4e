#include "cli/record_loop.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "cli/stop.h"
#include "cli/terminal.h"

#define FRUGAL_STEP (500 * MILLISECOND) // such a recorder is told what to do by signals, which cut a step short

static _Atomic bool signal_asks_for_snapshot;

static void note_snapshot_signal(int number)
{
	(void)number;
	signal_asks_for_snapshot = true;
}

void record_catch_snapshot_signal(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = note_snapshot_signal, .sa_flags = SA_RESTART }, NULL);
	sigset_t one;
	sigemptyset(&one);
	sigaddset(&one, SIGUSR1);
	pthread_sigmask(SIG_UNBLOCK, &one, NULL);
}

bool record_take_snapshot_signal(void)
{
	return atomic_exchange(&signal_asks_for_snapshot, false);
}

struct error *record_loop_init(struct record_loop *loop, const struct record_plan *plan)
{
	static struct record_progress unread;
	*loop = (struct record_loop){ .plan = plan, .progress = &unread };
	record_catch_snapshot_signal();
	TRY(record_file_open(plan->output, plan->max_size, &loop->file));
	loop->options = plan->recorder;
	loop->options.capture.output_is_memory = record_file_facts(loop->file).is_in_memory;
	loop->tally = tally_create(record_file_ticks(loop->file));
	loop->counted_from = clock_now();
	return NULL;
}

void record_loop_deinit(struct record_loop *loop)
{
	record_screen_end();
	recorder_destroy(loop->recorder);
	tally_destroy(loop->tally);
	record_file_destroy(loop->file);
	string_pool_deinit(&loop->warnings);
	error_destroy(loop->failure);
	*loop = (struct record_loop){ 0 };
}

/** Adds @warning to the loop's, and tells whether it was not yet among them. */
static bool is_news(struct record_loop *loop, const char *warning)
{
	size_t known = loop->warnings.strings.count;
	return string_pool_id(&loop->warnings, warning, strlen(warning)) == known;
}

static void print_warning(const char *text)
{
	record_screen_make_way();
	terminal_warn("%s", text);
}

/** Each is given once. */
static PRINTF_LIKE(2) void warn(struct record_loop *loop, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	if (is_news(loop, text))
		print_warning(text);
}

/** Keeps the first failure, and tells whether there has been none. */
static bool check(struct record_loop *loop, struct error *error)
{
	if (loop->failure)
		error_destroy(error);
	else
		loop->failure = error;
	return !loop->failure;
}

static void announce(struct record_loop *loop, const char *name, pid_t pid)
{
	record_screen_make_way();
	terminal_note("recording %s (pid %d) to %s", name, pid, record_file_facts(loop->file).label);
	loop->progress->has_begun = true;
	loop->announced = pid;
	loop->bare_until = -1;
	loop->counted_from = clock_now();
	triggers_init(&loop->triggers, &loop->plan->triggers, loop->counted_from);
}

static void warn_of_oversize(struct record_loop *loop)
{
	AUTO(drop_memory)
	char *text = xasprintf("snapshots that are larger than --max-size allows this file, %s, are dropped",
			       text_bytes(loop->plan->max_size).text);
	if (!is_news(loop, text))
		return;
	print_warning(text);
	recorder_warn(loop->recorder, text);
}

/** A script that sees the line may open the file at once, so the line waits for the first tick. */
static void tend_file(struct record_loop *loop)
{
	struct tally_view view;
	tally_read(loop->tally, &view);
	if (!view.pid)
		return;
	record_file_name_after(loop->file, view.name, view.pid);
	check(loop, record_file_tend(loop->file));
	struct record_file_facts facts = record_file_facts(loop->file);
	if (facts.is_readable)
		loop->progress->has_file = true;
	if (facts.is_readable && view.pid != loop->announced)
		announce(loop, view.name, view.pid);
	// The runtime's own start is no growth.
	if (!loop->status.has_runtime)
		loop->bare_until = view.time;
	if (facts.oversize_count)
		warn_of_oversize(loop);
	if (facts.is_full)
		warn(loop, "the recording stopped at --max-size, since what went to %s cannot be dropped", facts.label);
	for (char *warning = NULL; (warning = tally_take_warning(loop->tally)); free(warning))
		warn(loop, "%s", warning);
}

static void draw(const struct record_loop *loop, const char *hint)
{
	if (!loop->announced)
		return;
	struct tally_view view;
	tally_read(loop->tally, &view);
	record_screen_draw(
		&(struct screen_contents){ &view, record_file_facts(loop->file).size, loop->snapshots_taken, hint });
}

static struct memory_reading read_memory(const struct record_loop *loop)
{
	struct tally_view view;
	tally_read(loop->tally, &view);
	if (view.time <= loop->bare_until)
		return (struct memory_reading){ 0 };
	struct memory_reading memory = { view.resident, MAX(view.container, view.resident), view.limit,
					 .heap = fate_heap_bytes(&view.fate.last),
					 .heap_limit = view.fate.last.heap_limit };
	struct sysinfo machine = { 0 };
	if (!view.limit && sysinfo(&machine) == 0) {
		memory.used = view.resident;
		memory.limit = (uint64_t)machine.totalram * machine.mem_unit;
	}
	if (view.limit)
		memory.pinned = MIN(fate_pinned_bytes(&view.fate.last), memory.used);
	return memory;
}

static void take_snapshot(struct record_loop *loop, enum trigger trigger)
{
	static const char *const reasons[] = {
		[TRIGGER_NONE] = "",
		[TRIGGER_INTERVAL] = "",
		[TRIGGER_LEVEL] = " (--snapshot-at)",
		[TRIGGER_HEAP_LEVEL] = " (--snapshot-at, of the GC's hard limit)",
		[TRIGGER_GROWTH] = " (--snapshot-on-growth)",
	};
	draw(loop, "taking a snapshot");
	struct block_sink *sink = NULL;
	if (!check(loop, record_file_begin_snapshot(loop->file, &sink)))
		return;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	AUTO(drop_error) struct error *error = recorder_snapshot(loop->recorder, sink, &snapshot);
	AUTO(drop_error) struct error *of_file = record_file_end_snapshot(loop->file, !error);
	if (of_file) {
		check(loop, error && error->os_code == of_file->os_code ? TAKE(error) : TAKE(of_file));
		return;
	}
	if (error) {
		AUTO(drop_memory) char *cause = error_text(error);
		AUTO(drop_memory) char *text = xasprintf("a snapshot failed: %s", cause);
		snprintf(loop->progress->failure, sizeof(loop->progress->failure), "%s", text);
		// Whoever asks gets an answer, even the same one.
		if (is_news(loop, text) || loop->is_snapshot_asked)
			print_warning(text);
		// Whoever reads the file after the kill will look for this snapshot, and may have no log.
		if (trigger == TRIGGER_LEVEL || trigger == TRIGGER_HEAP_LEVEL)
			recorder_warn(loop->recorder, text);
		return;
	}
	record_screen_make_way();
	terminal_note("snapshot %zu: %s objects, %s, pause %s%s", ++loop->snapshots_taken,
		      text_count(snapshot->object_count).text, text_bytes(snapshot->object_bytes).text,
		      text_duration(snapshot->pause).text, reasons[trigger]);
	VEC_FOR_EACH (warning, &snapshot->warnings)
		warn(loop, "%s", *warning);
}

static void take_due_snapshot(struct record_loop *loop)
{
	if (!loop->status.has_runtime || loop->announced != loop->status.pid)
		return;
	int64_t now = clock_now();
	struct memory_reading memory = read_memory(loop);
	enum trigger trigger = triggers_check(&loop->triggers, &memory, now);
	if (!trigger && !loop->is_snapshot_asked)
		return;
	loop->progress->snapshots_begun++;
	*loop->progress->failure = '\0';
	take_snapshot(loop, trigger);
	loop->progress->snapshots_ended++;
	loop->is_snapshot_asked = false;
	triggers_note_snapshot(&loop->triggers, &memory, now, clock_now());
	tend_file(loop);
}

void record_loop_ask_snapshot(struct record_loop *loop)
{
	loop->is_snapshot_asked = true;
}

static bool can_go_on(const struct record_loop *loop)
{
	return !loop->failure && !loop->status.has_ended && !record_file_facts(loop->file).is_full;
}

bool record_loop_step(struct record_loop *loop, const char *hint)
{
	loop->status = recorder_status(loop->recorder);
	loop->is_snapshot_asked |= record_take_snapshot_signal();
	tend_file(loop);
	if (can_go_on(loop))
		take_due_snapshot(loop);
	draw(loop, loop->is_snapshot_asked ? "a snapshot waits for the runtime" : hint);
	return can_go_on(loop);
}

bool record_loop_is_overdue(const struct record_loop *loop)
{
	int64_t duration = loop->plan->duration;
	return duration && clock_now() - loop->counted_from >= MAX(duration, loop->announced ? 0 : TIME_TO_BEGIN);
}

static struct error *say_what_is_kept(struct error *error, const struct record_file_facts *facts)
{
	if (!facts->is_readable || facts->is_stream)
		return error->os_code == EPIPE ? error_hint(error, "Its reader has gone. Name a file with -o.") : error;
	AUTO(drop_memory) char *hint = TAKE(error->hint);
	return error_hint(error, "%s holds the recording until then.%s%s", facts->path, hint ? " " : "", hint ?: "");
}

struct error *record_loop_finish(struct record_loop *loop, int exit_code)
{
	record_screen_end();
	check(loop, recorder_finish(loop->recorder, exit_code));
	tend_file(loop);
	check(loop, record_file_finish(loop->file));
	struct record_file_facts facts = record_file_facts(loop->file);
	if (loop->failure)
		return say_what_is_kept(TAKE(loop->failure), &facts);
	if (loop->is_snapshot_asked || signal_asks_for_snapshot)
		warn(loop, "a snapshot was asked for, but %s",
		     loop->status.has_runtime ? "the recording ended first" : "the process had no .NET runtime");
	return NULL;
}

struct error *record_attached(struct record_loop *loop, struct process *process, bool with_keys)
{
	stop_catch_signals();
	terminal_progress("Attaching to %s (pid %d)", process->name, process->pid);
	TRY(recorder_attach(process, &loop->options, tally_sink(loop->tally), &loop->recorder));
	terminal_clear_progress();
	loop->counted_from = clock_now();
	stop_ignore_enter();
	stop_begin(0, with_keys);
	record_screen_begin(loop->plan->shows_live ? SCREEN_IN_PLACE : SCREEN_NONE);
	for (;; clock_sleep(loop->options.is_frugal && loop->announced ? FRUGAL_STEP : RECORD_STEP)) {
		// A snapshot that was asked for just before the end is still taken.
		bool is_last = stop_wanted() || record_loop_is_overdue(loop);
		for (char key = 0; (key = stop_take_key());)
			if (key == 's')
				record_loop_ask_snapshot(loop);
		if (stop_take_continued())
			record_screen_forget();
		if (!record_loop_step(loop, stop_has_keys() ? "s: snapshot  q: end" : "Ctrl-C: end") || is_last)
			break;
	}
	record_screen_end();
	stop_end();
	return record_loop_finish(loop, -1);
}
