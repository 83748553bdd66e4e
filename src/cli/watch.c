#include "cli/watch.h"

#include <poll.h>

#include "base/clock.h"
#include "cli/record_loop.h"
#include "cli/stop.h"
#include "cli/terminal.h"
#include "cli/watch_fleet.h"
#include "cli/watch_meters.h"
#include "cli/watch_routes.h"

#define STEP (100 * MILLISECOND)
#define LEAST_SEARCH_INTERVAL (200 * MILLISECOND)
#define REST_FOR_EACH_SEARCH 49 // so that waiting takes a fiftieth of a core at most
#define RETRY_INTERVAL (30 * SECOND)
#define RETRY_INTERVAL_IN_FLEET (300 * SECOND)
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
	watch_meters_end(watch);
	scout_deinit(&watch->scout);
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
	watch_store_make_room(&watch->store, name, watch->is_fleet ? 1 : MAX(count, 1));
}

/** Takes over @process. */
static void begin_shift(struct watch *watch, struct watched *target, struct process *process)
{
	clock_sleep(TIME_TO_FINISH_STARTING);
	lineage_follow(&target->lineage, process);
	struct process *copy = NULL;
	bool is_metered = target->meter && target->meter->process->pid == process->pid;
	if (watch->listener && !is_metered && !error_discard(process_open(process->pid, &copy)))
		watch_meters_add(watch, target, copy);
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
void watch_warn_of_hidden(struct watch *watch, size_t count)
{
	if (!count || watch->has_warned_of_hidden)
		return;
	watch->has_warned_of_hidden = true;
	terminal_warn("another user runs %zu .NET process%s, which only that user or root can watch. Try sudo.", count,
		      count == 1 ? "" : "es");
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
	bool is_missing = false;
	VEC_FOR_EACH (target, &watch->targets)
		is_missing |= !target->name;
	watch_warn_of_hidden(watch, is_missing ? list.hidden : 0);
	VEC_FOR_EACH (target, &watch->targets)
		if (target->shift && !target->was_recorded)
			make_room(watch, target->name);
	int64_t pause = (clock_read(CLOCK_THREAD_CPUTIME_ID) - began) * REST_FOR_EACH_SEARCH;
	watch->next_search = clock_now() + MAX(pause, LEAST_SEARCH_INTERVAL);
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

static void tell_of_end(const struct process *process, const struct fate *fate, const char *path, bool is_kept)
{
	if (!fate->kind)
		return;
	AUTO(drop_memory) char *phrase = fate_describe(fate);
	AUTO(drop_memory) char *next = text_command("why", path, NULL);
	terminal_note("%s (pid %d) %s", process->name, process->pid, phrase);
	if (is_kept && (fate_is_out_of_memory(fate) || fate->exit_code))
		terminal_note("Next: %s", next);
}

void watch_keep_recording(struct watch *watch, const struct process *process, char **path, const struct fate *fate)
{
	watch_store_keep(&watch->store, process->pid, path, fate);
	make_room(watch, process->name);
	forget_results(watch, *path);
	bool is_kept = access(*path, F_OK) == 0;
	if (is_kept)
		watch_result_vec_push(&watch->results, (struct watch_result){ xstrdup(*path), xstrdup(process->name),
									      process->pid, *fate });
	tell_of_end(process, fate, *path, is_kept);
}

void watch_note_failure(struct watch *watch, struct error *failure)
{
	AUTO(drop_memory) char *text = error_text(failure);
	terminal_warn("%s", text);
	if (watch->failures.strings.count < MOST_FAILURES_KEPT)
		string_pool_add(&watch->failures, failure->message);
	error_destroy(failure);
}

static struct error *end_shift(struct watch *watch, struct watched *target)
{
	struct watch_shift *shift = TAKE(target->shift);
	pid_t pid = shift->process->pid;
	if (target->meter)
		target->fate = shift->fate;
	bool is_visit = shift->is_visit, has_ended = shift->fate.kind || process_has_exited(shift->process);
	lineage_note_end(&target->lineage);
	target->is_announced = !has_ended;
	if (shift->has_recording)
		watch_keep_recording(watch, shift->process, &shift->path, &shift->fate);
	else
		watch_store_release(&watch->store, shift->path);
	target->was_recorded |= shift->has_recording;
	// What fails because the process has ended is no failure of the watch.
	AUTO(drop_error) struct error *failure = has_ended ? NULL : TAKE(shift->failure);
	failure = error_wrap(failure, "%s %s (pid %d)", is_visit ? "taking a snapshot of" : "recording",
			     shift->process->name, shift->process->pid);
	watch_shift_destroy(shift);
	if (!failure)
		return NULL;
	if (!watch->is_fleet && watch->targets.count == 1 && !target->was_recorded)
		return TAKE(failure);
	watch_note_failure(watch, TAKE(failure));
	target->failed = pid;
	if (!is_visit)
		target->retry_at = clock_now() + (watch->is_fleet ? RETRY_INTERVAL_IN_FLEET : RETRY_INTERVAL);
	return NULL;
}

static struct error *step_shifts(struct watch *watch, bool *is_recording)
{
	*is_recording = false;
	VEC_FOR_EACH (target, &watch->targets) {
		if (!target->shift)
			continue;
		bool is_over = watch_shift_step(target->shift);
		watch_meters_notice_snapshot(watch, target);
		if (is_over)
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
		if (watch->is_fleet)
			target->member.is_snapshot_asked |= wants_snapshot;
		else if (wants_snapshot && target->shift)
			watch_shift_ask_snapshot(target->shift);
}

static bool has_meters(const struct watch *watch)
{
	return watch->is_fleet || watch->listener;
}

/** A fleet sleeps from one glance to the next, unless something is under way. */
static int64_t time_to_rest(const struct watch *watch)
{
	bool is_busy = !watch->is_fleet || stop_has_keys() || watch->meters.ledger.sheet;
	VEC_FOR_EACH (target, &watch->targets) {
		const struct watch_shift *shift = target->shift;
		is_busy |= shift && (!watch_shift_is_recording(shift) || !watch_shift_has_answered(shift) ||
				     watch_shift_is_in_snapshot(shift) || (target->meter && target->meter->has_ended));
	}
	return is_busy ? STEP : MAX(watch->meters.next_glance - clock_now(), 0) + MILLISECOND;
}

static void rest(const struct watch *watch, struct watch_routes *routes)
{
	int64_t length = time_to_rest(watch);
	struct timespec span = clock_timespec(length);
	if (routes)
		watch_routes_serve(routes, watch->meters.alarms, length);
	else
		ppoll(&(struct pollfd){ watch->meters.alarms, POLLIN, 0 }, 1, &span, NULL);
}

static struct error *keep_watch(struct watch *watch)
{
	AUTO(drop_watch_routes) struct watch_routes *routes = NULL;
	if (watch->listener) {
		TRY(watch_routes_create(watch, &routes));
		terminal_note("serving http://%s/metrics", watch->listener->authority);
	}
	for (bool is_recording = false;; rest(watch, routes)) {
		bool is_last = stop_wanted();
		pass_on_requests(watch);
		if (is_last)
			return NULL;
		TRY(step_shifts(watch, &is_recording));
		if (has_meters(watch))
			watch_meters_step(watch);
		if (watch->is_fleet)
			watch_fleet_step(watch);
		else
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
	if (has_meters(watch))
		watch_meters_step(watch);
	forget_results(watch, "");
	return NULL;
}

struct error *watch_run(struct watch *watch)
{
	child_restore_oom_rank();
	record_catch_snapshot_signal();
	if (watch->is_fleet)
		TRY(proc_check());
	if (has_meters(watch))
		TRY(watch_meters_begin(watch));
	stop_ignore_enter();
	stop_begin(watch->plan.duration, watch->with_keys);
	struct error *error = keep_watch(watch);
	stop_end();
	struct error *of_finish = finish(watch);
	if (error)
		error_destroy(TAKE(of_finish));
	return error ?: of_finish;
}
