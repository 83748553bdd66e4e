#include "cli/watch.h"

#include "base/clock.h"
#include "cli/record_loop.h"
#include "cli/stop.h"
#include "cli/terminal.h"

#define STEP (100 * MILLISECOND)
#define LEAST_SEARCH_INTERVAL (200 * MILLISECOND)
#define REST_FOR_EACH_SEARCH 49                     // so that waiting takes a fiftieth of a core at most
#define TIME_TO_FINISH_STARTING (100 * MILLISECOND) // until then, a runtime refuses a profiler
#define RETRY_INTERVAL (30 * SECOND)
#define MOST_FAILURES_KEPT 20

void watch_add(struct watch *watch, const char *argument)
{
	watched_vec_push(&watch->targets, (struct watched){ .lineage.argument = argument });
}

static void result_deinit(struct watch_result *result)
{
	free(result->path);
	free(result->name);
}

void watch_deinit(struct watch *watch)
{
	VEC_FOR_EACH (target, &watch->targets) {
		watch_shift_destroy(target->shift);
		lineage_deinit(&target->lineage);
		free(target->name);
	}
	VEC_FOR_EACH (result, &watch->results)
		result_deinit(result);
	string_pool_deinit(&watch->failures);
	watched_vec_deinit(&watch->targets);
	watch_result_vec_deinit(&watch->results);
}

static bool is_taken(const struct watch *watch, const struct process *process)
{
	VEC_FOR_EACH (target, &watch->targets)
		if (target->shift && target->shift->process->pid == process->pid)
			return true;
	return false;
}

/** Targets of one name share the room for their ended recordings, since a file does not say whose it is. */
static void make_room(const struct watch *watch, const char *name)
{
	size_t count = 0;
	VEC_FOR_EACH (target, &watch->targets)
		count += target->name && strcmp(target->name, name) == 0;
	watch_store_make_room(&watch->store, name, MAX(count, 1));
}

/** Takes over @process. */
static void begin_shift(struct watch *watch, struct watched *target, struct process *process)
{
	clock_sleep(TIME_TO_FINISH_STARTING);
	lineage_follow(&target->lineage, process);
	free(target->name);
	target->name = xstrdup(process->name);
	target->is_announced = false;
	target->shift = watch_shift_begin(&watch->plan, process, watch_store_path_for(&watch->store, process));
}

static bool is_free_for(const struct watch *watch, const struct watched *target, const struct process *process)
{
	return !is_taken(watch, process) && (process->pid != target->failed || clock_now() >= target->retry_at);
}

/** The newest, since an older one may be the restart of another instance. */
static struct target *choose_next(const struct watch *watch, const struct watched *target,
				  const struct target_list *list)
{
	struct target *best = NULL;
	VEC_FOR_EACH (other, &list->targets)
		if (other->process && is_free_for(watch, target, other->process) &&
		    lineage_admits(&target->lineage, other) && target_has_started(other->process) &&
		    (!best || other->process->started_at > best->process->started_at))
			best = other;
	return best;
}

/** A name or a container that several processes match is a mistake only if they are there from the start. */
static struct error *look_up_arguments(struct watch *watch, bool is_first)
{
	VEC_FOR_EACH (target, &watch->targets) {
		const char *argument = target->lineage.argument;
		if (target->name || (!is_first && argument && !target_is_pid(argument)))
			continue;
		AUTO(drop_process) struct process *process = NULL;
		TRY(target_look_for(argument, target_has_started, &process));
		if (process && is_taken(watch, process))
			return error_usage("two of the targets are process %d", process->pid);
		if (process)
			begin_shift(watch, target, TAKE(process));
	}
	return NULL;
}

static void announce_waiting(struct watched *target)
{
	if (target->shift || target->is_announced)
		return;
	target->is_announced = true;
	if (target->name)
		terminal_note("waiting for %s to start again", target->name);
	else
		terminal_note("waiting for %s", target->lineage.argument ?: "a .NET process");
}

/** Or else a watch that lacks the rights would wait for ever, and look as if all were well. */
static void warn_of_hidden(struct watch *watch, const struct target_list *list)
{
	bool is_missing = false;
	VEC_FOR_EACH (target, &watch->targets)
		is_missing |= !target->name;
	if (!is_missing || !list->hidden || watch->has_warned_of_hidden)
		return;
	watch->has_warned_of_hidden = true;
	terminal_warn("another user runs %zu .NET process%s, which only that user or root can watch. Try sudo.",
		      list->hidden, list->hidden == 1 ? "" : "es");
}

/** One look at the machine's processes serves all targets. */
static struct error *search(struct watch *watch)
{
	bool is_needed = false, is_first = !watch->next_search;
	VEC_FOR_EACH (target, &watch->targets)
		is_needed |= !target->shift;
	if (!is_needed || clock_now() < watch->next_search)
		return NULL;
	int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
	TRY(look_up_arguments(watch, is_first));
	AUTO(target_list_deinit) struct target_list list = { 0 };
	if (!is_first)
		target_list_init(&list);
	VEC_FOR_EACH (target, &watch->targets) {
		struct target *next = target->shift ? NULL : choose_next(watch, target, &list);
		if (next)
			begin_shift(watch, target, TAKE(next->process));
		announce_waiting(target);
	}
	warn_of_hidden(watch, &list);
	VEC_FOR_EACH (target, &watch->targets)
		if (target->shift && !target->was_recorded)
			make_room(watch, target->name);
	int64_t rest = (clock_read(CLOCK_THREAD_CPUTIME_ID) - began) * REST_FOR_EACH_SEARCH;
	watch->next_search = clock_now() + MAX(rest, LEAST_SEARCH_INTERVAL);
	return NULL;
}

/** Forgets those that were removed, or that the file at @replaced has taken the place of. */
static void forget_results(struct watch *watch, const char *replaced)
{
	size_t kept = 0;
	VEC_FOR_EACH (result, &watch->results) {
		if (strcmp(result->path, replaced) == 0 || access(result->path, F_OK) < 0)
			result_deinit(result);
		else
			watch->results.items[kept++] = *result;
	}
	watch->results.count = kept;
}

static void tell_of_end(const struct watch_shift *shift, bool is_kept)
{
	const struct fate *fate = &shift->fate;
	if (!fate->kind)
		return;
	AUTO(drop_memory) char *phrase = fate_describe(fate);
	AUTO(drop_memory) char *next = text_command("why", shift->path, NULL);
	terminal_note("%s (pid %d) %s", shift->process->name, shift->process->pid, phrase);
	if (is_kept && (fate_is_out_of_memory(fate) || fate->exit_code))
		terminal_note("Next: %s", next);
}

static void keep_recording(struct watch *watch, struct watch_shift *shift)
{
	const struct process *process = shift->process;
	watch_store_keep(&watch->store, process->pid, &shift->path, &shift->fate);
	make_room(watch, process->name);
	forget_results(watch, shift->path);
	bool is_kept = access(shift->path, F_OK) == 0;
	if (is_kept)
		watch_result_vec_push(&watch->results,
				      (struct watch_result){ xstrdup(shift->path), xstrdup(process->name), process->pid,
							     shift->fate });
	tell_of_end(shift, is_kept);
}

static struct error *end_shift(struct watch *watch, struct watched *target)
{
	struct watch_shift *shift = TAKE(target->shift);
	pid_t pid = shift->process->pid;
	bool has_ended = shift->fate.kind || process_has_exited(shift->process);
	lineage_note_end(&target->lineage);
	target->is_announced = !has_ended;
	if (shift->has_recording)
		keep_recording(watch, shift);
	else
		watch_store_release(&watch->store, shift->path);
	target->was_recorded |= shift->has_recording;
	// What fails because the process has ended is no failure of the watch.
	AUTO(drop_error) struct error *failure = has_ended ? NULL : TAKE(shift->failure);
	failure = error_wrap(failure, "recording %s (pid %d)", shift->process->name, shift->process->pid);
	watch_shift_destroy(shift);
	if (!failure)
		return NULL;
	if (watch->targets.count == 1 && !target->was_recorded)
		return TAKE(failure);
	terminal_warn("%s%s%s", failure->message, failure->hint ? ". " : "", failure->hint ?: "");
	if (watch->failures.strings.count < MOST_FAILURES_KEPT)
		string_pool_add(&watch->failures, failure->message);
	target->failed = pid;
	target->retry_at = clock_now() + RETRY_INTERVAL;
	return NULL;
}

static struct error *step_shifts(struct watch *watch, bool *is_recording)
{
	*is_recording = false;
	VEC_FOR_EACH (target, &watch->targets) {
		if (target->shift && watch_shift_step(target->shift))
			TRY(end_shift(watch, target));
		*is_recording |= target->shift != NULL;
	}
	return NULL;
}

static void pass_on_requests(const struct watch *watch)
{
	bool wants_snapshot = record_take_snapshot_signal();
	for (char key = 0; (key = stop_take_key());)
		wants_snapshot |= key == 's';
	VEC_FOR_EACH (target, &watch->targets)
		if (wants_snapshot && target->shift)
			watch_shift_ask_snapshot(target->shift);
}

static struct error *keep_watch(struct watch *watch)
{
	for (bool is_recording = false;; clock_sleep(STEP)) {
		bool is_last = stop_wanted();
		pass_on_requests(watch);
		if (is_last)
			return NULL;
		TRY(step_shifts(watch, &is_recording));
		TRY(search(watch));
	}
}

static struct error *finish(struct watch *watch)
{
	VEC_FOR_EACH (target, &watch->targets)
		if (target->shift)
			watch_shift_stop(target->shift);
	for (bool is_recording = true; is_recording; clock_sleep(STEP / 10))
		TRY(step_shifts(watch, &is_recording));
	forget_results(watch, "");
	return NULL;
}

struct error *watch_run(struct watch *watch)
{
	child_restore_oom_rank();
	record_catch_snapshot_signal();
	stop_ignore_enter();
	stop_begin(watch->plan.duration, watch->with_keys);
	struct error *error = keep_watch(watch);
	stop_end();
	struct error *of_finish = finish(watch);
	if (error)
		error_destroy(TAKE(of_finish));
	return error ?: of_finish;
}
