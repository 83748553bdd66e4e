#include "cli/watch_meters.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>

#include "cli/terminal.h"
#include "formats/recording_writer.h"
#include "process/descriptors.h"

#define LONGEST_NAME 200
#define END_COUNT_LIFE (3600 * SECOND) // after the last process of its name
#define MOST_END_COUNTS 1000

struct error *watch_meters_begin(struct watch *watch)
{
	descriptors_allow_most();
	TRY(tap_guard_init(&watch->meters.guard));
	watch->meters.alarms = epoll_create1(EPOLL_CLOEXEC);
	if (watch->meters.alarms < 0)
		return error_hint(error_os(errno, "starting the watch"), "Raise the limit on open files.");
	return NULL;
}

static void take_away(struct watch *watch, struct watched *target)
{
	if (target->meter && target->meter->process->pid == watch->meters.ledger_of)
		ledger_job_deinit(&watch->meters.ledger);
	meter_destroy(TAKE(target->meter));
	text_vec_deinit(&target->labels);
	string_pool_deinit(&target->text);
	free(TAKE(target->unread_path));
	free(target->member.visit_path);
	target->text = (struct string_pool){ 0 };
	target->member = (struct member){ 0 };
	target->fate = (struct fate){ 0 };
	target->ledger = (struct ledger_sheet){ 0 };
	target->snapshot_count = 0;
}

void watch_meters_end(struct watch *watch)
{
	struct watch_meters *meters = &watch->meters;
	VEC_FOR_EACH (target, &watch->targets)
		if (target->meter)
			meter_close(target->meter);
	VEC_FOR_EACH (target, &watch->targets)
		take_away(watch, target);
	VEC_FOR_EACH (end, &meters->ends)
		free(end->name);
	end_count_vec_deinit(&meters->ends);
	ledger_job_deinit(&meters->ledger);
	tap_guard_deinit(&meters->guard);
	drop_fd(&meters->alarms);
}

/** NULL if there are too many names. */
static struct end_count *end_count_of(struct watch_meters *meters, const struct meter *meter)
{
	struct end_count *found = NULL;
	VEC_FOR_EACH (end, &meters->ends)
		if (strncmp(end->name, meter->process->name, LONGEST_NAME) == 0)
			found = end;
	if (!found && meters->ends.count < MOST_END_COUNTS)
		found = end_count_vec_push(&meters->ends,
					   (struct end_count){ .name = xstrndup(meter->process->name, LONGEST_NAME) });
	if (found)
		found->used_at = clock_now();
	return found;
}

static void forget_old_ends(struct watch_meters *meters)
{
	size_t kept = 0;
	VEC_FOR_EACH (end, &meters->ends) {
		if (clock_now() - end->used_at > END_COUNT_LIFE)
			free(end->name);
		else
			meters->ends.items[kept++] = *end;
	}
	meters->ends.count = kept;
}

static void add_label(struct watched *target, const char *key, const char *value)
{
	if (!*value)
		return;
	text_vec_push(&target->labels, key);
	text_vec_push(&target->labels, value);
}

struct fate_sink {
	struct tick_sink sink;
	struct fate_log log;
	struct fate fate;
};

static struct error *judge_tick(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct fate_sink *judge = CONTAINER_OF(sink, struct fate_sink, sink);
	fate_log_add(&judge->log, activity, tick);
	judge->fate = fate_of(&judge->log, activity);
	return NULL;
}

static struct error *append_readings(const struct meter *meter, const char *path)
{
	AUTO(drop_fd) int fd = open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return error_os(errno, "opening %s", path);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, path);
	return meter_replay(meter, recording_writer_ticks(writer));
}

/** They go after its last snapshot if they can, so that one file has the end and what led to it. */
static void keep_last_readings(struct watch *watch, struct watched *target)
{
	const struct process *process = target->meter->process;
	AUTO(drop_memory) char *path = TAKE(target->member.visit_path);
	if (!path || access(path, F_OK) < 0) {
		free(path);
		path = watch_store_path_for(&watch->store, process);
	}
	struct error *error = append_readings(target->meter, path);
	if (error) {
		watch_note_failure(watch, error);
		watch_store_release(&watch->store, path);
	}
	watch_keep_recording(watch, process, &path, &target->fate);
}

static void conclude(struct watch *watch, struct watched *target)
{
	if (!target->fate.kind) {
		struct fate_sink judge = { .sink.put = judge_tick };
		error_discard(meter_replay(target->meter, &judge.sink));
		target->fate = judge.fate;
		AUTO(drop_memory) char *phrase = fate_describe(&target->fate);
		if (watch->is_fleet && (fate_is_out_of_memory(&target->fate) || fate_is_crash(&target->fate)))
			keep_last_readings(watch, target);
		else if (watch->is_fleet)
			terminal_note("%s (pid %d) %s", target->name, target->meter->process->pid, phrase);
	}
	struct end_count *end = end_count_of(&watch->meters, target->meter);
	if (end)
		end->counts[target->fate.kind]++;
	take_away(watch, target);
}

void watch_meters_add(struct watch *watch, struct watched *target, struct process *process)
{
	if (target->meter)
		meter_read(target->meter);
	if (target->meter && target->meter->has_ended)
		conclude(watch, target);
	take_away(watch, target);
	struct meter *meter = target->meter = meter_create(process, watch->interval, &watch->meters.guard);
	add_label(target, "name", string_pool_format(&target->text, "%.*s", LONGEST_NAME, process->name));
	add_label(target, "pid", string_pool_format(&target->text, "%d", process->pid));
	add_label(target, "container_id", meter->container);
	add_label(target, "pod_uid", meter->pod);
	// A counter that first appears at 1 shows no increase.
	end_count_of(&watch->meters, meter);
	epoll_ctl(watch->meters.alarms, EPOLL_CTL_ADD, meter_alarm(meter),
		  &(struct epoll_event){ .events = EPOLLIN | EPOLLONESHOT });
	watch->followed_count++;
}

void watch_meters_notice_snapshot(const struct watch *watch, struct watched *target)
{
	if (!target->meter || !watch_shift_take_snapshot_news(target->shift))
		return;
	target->snapshot_count++;
	free(TAKE(target->member.visit_path));
	if (target->shift->is_visit)
		target->member.visit_path = xstrdup(target->shift->path);
	free(target->unread_path);
	target->unread_path = watch->listener ? xstrdup(target->shift->path) : NULL;
}

static void tend_ledgers(struct watch *watch)
{
	struct watch_meters *meters = &watch->meters;
	struct ledger_sheet sheet = { 0 };
	bool has_sheet = ledger_job_step(&meters->ledger, &sheet) && sheet.taken_at;
	VEC_FOR_EACH (target, &watch->targets) {
		if (has_sheet && target->meter && target->meter->process->pid == meters->ledger_of)
			target->ledger = sheet;
	}
	VEC_FOR_EACH (target, &watch->targets) {
		if (meters->ledger.sheet || !target->meter || !target->unread_path)
			continue;
		AUTO(drop_memory) char *path = TAKE(target->unread_path);
		meters->ledger_of = target->meter->process->pid;
		ledger_job_begin(&meters->ledger, path);
	}
}

static void glance(struct watch *watch, struct watched *target)
{
	struct error *error = meter_glance(target->meter);
	if (error)
		watch_note_failure(watch, error_wrap(error, "the GCs of %s (pid %d) are not followed", target->name,
						     target->meter->process->pid));
}

void watch_meters_step(struct watch *watch)
{
	struct watch_meters *meters = &watch->meters;
	struct epoll_event alarms[16];
	int64_t now = clock_now();
	bool is_reading_due = now >= meters->next_reading;
	bool is_glance_due = epoll_wait(meters->alarms, alarms, ARRAY_LENGTH(alarms), 0) > 0 || is_reading_due ||
			     now >= meters->next_glance;
	if (is_reading_due)
		meters->next_reading = now + watch->interval;
	if (is_glance_due)
		meters->next_glance = MIN(now + SECOND, meters->next_reading);
	VEC_FOR_EACH (target, &watch->targets) {
		if (!target->meter)
			continue;
		if (is_glance_due)
			glance(watch, target);
		if (is_reading_due) {
			meter_read(target->meter);
			end_count_of(meters, target->meter);
		}
		if (target->meter->has_ended && !target->shift)
			conclude(watch, target);
	}
	if (is_reading_due)
		forget_old_ends(meters);
	tend_ledgers(watch);
}
