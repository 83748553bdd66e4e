#include "cli/view/live.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/file_name.h"
#include "capture/targets.h"
#include "cli/record_loop.h"
#include "cli/stop.h"
#include "cli/terminal.h"
#include "cli/watch_shift.h"

#define STEP (20 * MILLISECOND)

struct live {
	struct watch_shift *shift;
	const struct record_progress *progress; // the shift's
	int64_t deadline;                       // or 0
	bool is_stopping, is_hurried;
	char *_Atomic ending; // why the recording is over, or NULL. Set once
};

/** The page reads the recording back while it is written. */
static struct error *check_output(const char *path)
{
	struct stat existing;
	if (path && (strcmp(path, "-") == 0 || (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))))
		return error_hint(error_usage("-o %s is no regular file, and the page has to read it", path),
				  "Name a file, or leave out -o.");
	return NULL;
}

static char *choose_path(const char *output, const struct process *process)
{
	AUTO(drop_memory) char *stem = xasprintf("%.64s-%d", process->name, process->pid);
	return output ? xstrdup(output) : file_name_for_now(stem, ".heapwhy");
}

static void stop_recorder(struct live *live)
{
	// The recorder gets each signal once: the second makes it give up waiting for the target.
	bool is_hurried = live->is_stopping && stop_interrupt;
	if (!live->is_stopping || (is_hurried && !live->is_hurried))
		watch_shift_stop(live->shift);
	live->is_hurried |= is_hurried;
	live->is_stopping = true;
}

static struct error *await_first_tick(struct live *live)
{
	struct watch_shift *shift = live->shift;
	for (; !live->progress->has_begun; clock_sleep(STEP)) {
		if (stop_wanted())
			stop_recorder(live);
		if (watch_shift_step(shift) && !live->progress->has_begun)
			return TAKE(shift->failure)
				       ?: error_hint(error_not_found("nothing of process %d was recorded",
								     shift->process->pid),
						     "If it ends that soon, record it with `heapwhy run`.");
	}
	return NULL;
}

struct error *live_begin(const struct record_plan *plan, const char *target, struct live **ret)
{
	TRY(check_output(plan->output));
	AUTO(drop_process) struct process *process = NULL;
	TRY(target_find(target, &process));
	stop_catch_signals();
	record_catch_snapshot_signal();
	struct live *live = xcalloc(1, sizeof(*live));
	char *path = choose_path(plan->output, process);
	live->shift = watch_shift_begin(plan, TAKE(process), path);
	live->progress = watch_shift_progress(live->shift);
	struct error *error = await_first_tick(live);
	if (error) {
		live_destroy(live);
		return error;
	}
	live->deadline = plan->duration ? clock_now() + plan->duration : 0;
	*ret = live;
	return NULL;
}

void live_destroy(struct live *live)
{
	if (!live)
		return;
	error_discard(live_finish(live));
	watch_shift_destroy(live->shift);
	free(live->ending);
	free(live);
}

const char *live_path(const struct live *live)
{
	return live->shift->path;
}

static char *describe_ending(const struct live *live)
{
	const struct watch_shift *shift = live->shift;
	if (shift->failure)
		return xasprintf("the recording failed: %s", shift->failure->message);
	if (!shift->fate.kind)
		return xstrdup(live->is_stopping ? "the recording has ended, and the process runs on"
						 : "the recorder was stopped from outside");
	AUTO(drop_memory) char *phrase = fate_describe(&shift->fate);
	return xasprintf("the process %s", phrase);
}

void live_step(struct live *live)
{
	if (live->ending)
		return;
	if (record_take_snapshot_signal())
		watch_shift_ask_snapshot(live->shift);
	if (live->deadline && clock_now() >= live->deadline)
		stop_recorder(live);
	if (!watch_shift_step(live->shift))
		return;
	live->ending = describe_ending(live);
	if (live->progress->has_begun)
		terminal_note("%s; what was recorded is in %s", live->ending, live_path(live));
}

struct error *live_ask_snapshot(struct live *live)
{
	if (live->ending || live->is_stopping)
		return error_hint(error_unsupported("the recording is over"), "Start `heapwhy view` again.");
	watch_shift_ask_snapshot(live->shift);
	return NULL;
}

struct error *live_finish(struct live *live)
{
	// A shift that gave no recording is over already.
	for (; live->progress->has_begun && !live->ending; clock_sleep(STEP)) {
		stop_recorder(live);
		live_step(live);
	}
	return TAKE(live->shift->failure);
}

json_t *live_describe(const struct live *live)
{
	const struct record_progress *progress = live->progress;
	const char *ending = live->ending;
	unsigned ended = progress->snapshots_ended;
	AUTO(drop_memory) char *failure = xstrndup(progress->failure, sizeof(progress->failure));
	// The text may be half written while a snapshot is under way.
	bool is_under_way = progress->snapshots_begun != ended;
	return json_pack("{so so sI sb so}", "file", json_text(live_path(live)), "ending", json_text(ending),
			 "snapshots_tried", (json_int_t)ended, "is_taking_snapshot", is_under_way && !ending,
			 "snapshot_failure", json_text(is_under_way || !*failure ? NULL : failure));
}
