#include "cli/watch_fleet.h"

#include <math.h>

#include "base/short_text.h"
#include "capture/diagnostics.h"
#include "cli/terminal.h"
#include "cli/watch_meters.h"

#define REST_FOR_EACH_SEARCH 999 // so that searching takes a thousandth of a core, if the interval allows
// In intervals. Growth that pauses keeps its claim for a while, and its recorder for longer if nobody else needs that.
#define GROWTH_MEMORY 12
#define LINGERING 60
#define MUCH_SOONER 4
#define AGENT_MEMORY (32 * MIB)
#define TIME_TO_BEGIN_SNAPSHOT (30 * SECOND)

static bool is_followed(const struct watch *watch, const struct process *process)
{
	VEC_FOR_EACH (target, &watch->targets)
		if (target->meter->process->pid == process->pid && !process_has_exited(target->meter->process))
			return true;
	return false;
}

/** Takes over @found. */
static void admit(struct watch *watch, struct process *found)
{
	AUTO(drop_process) struct process *process = found;
	AUTO(drop_memory) char *wish = diagnostics_target_variable(process, WATCH_VARIABLE);
	if (is_followed(watch, process) || (wish && strcmp(wish, "off") == 0))
		return;
	bool has_asked = wish && strcmp(wish, "record") == 0;
	if (wish && *wish && !has_asked)
		terminal_warn("%s (pid %d) has a " WATCH_VARIABLE
			      " that is neither 'off' nor 'record', which is ignored",
			      process->name, process->pid);
	has_asked |= recorder_is_awaited_by(process);
	terminal_note("following %s (pid %d)", process->name, process->pid);
	struct watched *target = watched_vec_push(&watch->targets, (struct watched){ .name = xstrdup(process->name) });
	watch_meters_add(watch, target, TAKE(process));
	target->member.has_asked = has_asked;
	triggers_init(&target->member.triggers, &watch->plan.triggers, clock_now());
}

static void search(struct watch *watch)
{
	if (clock_now() < watch->next_search)
		return;
	bool is_first = !watch->next_search;
	int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
	AUTO(process_vec_deinit) struct process_vec found = { 0 };
	scout_look(&watch->scout, &found);
	int64_t rest = (clock_read(CLOCK_THREAD_CPUTIME_ID) - began) * REST_FOR_EACH_SEARCH;
	// A little under the second between two glances, so that it needs no wake-up of its own.
	watch->next_search = clock_now() + MIN(MAX(rest, SECOND), watch->interval) * 9 / 10;
	VEC_FOR_EACH (process, &found)
		admit(watch, *process);
	watch_warn_of_hidden(watch, watch->scout.hidden);
	if (is_first && !watch->targets.count)
		terminal_note("waiting for a .NET process");
}

static void remove_ended(struct watch *watch)
{
	size_t kept = 0;
	VEC_FOR_EACH (target, &watch->targets) {
		if (target->meter) {
			watch->targets.items[kept++] = *target;
		} else {
			lineage_deinit(&target->lineage);
			free(target->name);
		}
	}
	watch->targets.count = kept;
}

static void notice_growth(struct member *member, const struct meter *meter, int64_t now)
{
	double seconds = meter_seconds_after_leap(meter);
	bool grows = isfinite(seconds);
	// A container can grow by what no recorder sees, such as another process.
	grows |= meter->outlooks[EXTENT_PROCESS].rate > 0 || meter->outlooks[EXTENT_HEAP].rate > 0;
	if (!grows)
		return;
	for (enum extent extent = 0; extent < EXTENT_COUNT; extent++)
		seconds = fmin(seconds, meter->outlooks[extent].seconds);
	member->grew_at = now;
	member->seconds_left = seconds;
}

static void update_claim(const struct watch *watch, struct watched *target, int64_t now)
{
	struct member *member = &target->member;
	int64_t interval = MAX(watch->interval, SECOND);
	notice_growth(member, target->meter, now);
	member->claim = member->has_asked                                                     ? CLAIM_ASKED
			: member->grew_at && now - member->grew_at < GROWTH_MEMORY * interval ? CLAIM_GROWING
			: watch->records_all                                                  ? CLAIM_ALL
			: watch->targets.count == 1                                           ? CLAIM_ALONE
											      : CLAIM_NONE;
	if (member->claim)
		member->claimed_at = now;
	else if (member->claimed_at && now - member->claimed_at < LINGERING * watch->interval)
		member->claim = CLAIM_LINGERING;
}

/** By a @margin, if both grow. */
static bool outranks(const struct member *a, const struct member *b, double margin)
{
	if (a->claim == CLAIM_GROWING && b->claim == CLAIM_GROWING)
		return a->seconds_left * margin < b->seconds_left;
	return a->claim > b->claim;
}

static bool has_recorder(const struct watched *target)
{
	return target->shift && !target->shift->is_visit;
}

/** The agent's tables are charged to the process, and must not be what fills its container. */
static bool has_room_for_agent(const struct watch *watch, struct watched *target)
{
	const struct meter_reading *last = &target->meter->last;
	if (watch->plan.recorder.capture.no_agent || !last->limit || meter_pinned(last) + AGENT_MEMORY <= last->limit)
		return true;
	if (!target->member.was_too_full)
		terminal_warn("%s (pid %d) gets no recorder while its container has less than %s left", target->name,
			      target->meter->process->pid, text_bytes(AGENT_MEMORY).text);
	target->member.was_too_full = true;
	return false;
}

static bool waits_for_recorder(const struct watch *watch, struct watched *target)
{
	return target->member.claim > CLAIM_LINGERING && !target->shift && !target->meter->has_ended &&
	       clock_now() >= target->retry_at && has_room_for_agent(watch, target);
}

static void begin_shift(struct watch *watch, struct watched *target, bool is_visit)
{
	struct process *process = NULL;
	if (error_discard(process_open(target->meter->process->pid, &process)) ||
	    process_has_exited(target->meter->process)) {
		process_destroy(process);
		target->retry_at = clock_now() + watch->interval;
		return;
	}
	// The triggers are the watch's, so that they outlast a recorder.
	struct record_plan plan = watch->plan;
	plan.triggers = (struct trigger_rules){ 0 };
	plan.recorder.is_frugal = true;
	char *path = watch_store_path_for(&watch->store, process);
	target->shift = is_visit ? watch_shift_visit(&plan, process, path) : watch_shift_begin(&plan, process, path);
}

static void end_recording(struct watched *target, const char *reason)
{
	if (target->shift->is_stopping)
		return;
	terminal_note("the recording of %s (pid %d) ends, since %s", target->name, target->meter->process->pid, reason);
	watch_shift_stop(target->shift);
}

/** One change at a time: the start of a recorder is a burst of work. */
static void share_recorders(struct watch *watch)
{
	struct watched *best = NULL, *weakest = NULL;
	size_t count = 0;
	bool is_changing = false;
	VEC_FOR_EACH (target, &watch->targets) {
		if (has_recorder(target)) {
			if (!target->member.claim)
				end_recording(target, "it does not grow");
			count++;
			is_changing |= target->shift->is_stopping;
			weakest = !weakest || outranks(&weakest->member, &target->member, 1) ? target : weakest;
		} else if (watch->most_recorders && waits_for_recorder(watch, target)) {
			best = !best || outranks(&target->member, &best->member, 1) ? target : best;
		}
	}
	if (best && count < watch->most_recorders) {
		if (best->member.claim == CLAIM_GROWING)
			terminal_note("%s (pid %d) is growing", best->name, best->meter->process->pid);
		begin_shift(watch, best, false);
	} else if (best && weakest && !is_changing && outranks(&best->member, &weakest->member, MUCH_SOONER)) {
		end_recording(weakest, "another process needs the recorder more");
	}
}

static bool is_in_snapshot(const struct watched *target)
{
	return target->shift &&
	       (target->shift->is_visit || watch_shift_is_in_snapshot(target->shift) ||
		(!watch_shift_has_answered(target->shift) && clock_now() < target->member.snapshot_awaited_until));
}

static void take_snapshot(struct watch *watch, struct watched *target, enum trigger trigger)
{
	static const char *const reasons[] = {
		[TRIGGER_NONE] = "as asked",
		[TRIGGER_INTERVAL] = "for --snapshot-every",
		[TRIGGER_LEVEL] = "for --snapshot-at",
		[TRIGGER_HEAP_LEVEL] = "for --snapshot-at, of the GC's hard limit",
		[TRIGGER_GROWTH] = "for --snapshot-on-growth",
	};
	terminal_note("taking a snapshot of %s (pid %d), %s", target->name, target->meter->process->pid,
		      reasons[trigger]);
	struct memory_reading memory = meter_for_triggers(target->meter);
	triggers_note_snapshot(&target->member.triggers, &memory, clock_now(), clock_now());
	target->member.is_snapshot_asked = false;
	target->member.snapshot_awaited_until = clock_now() + TIME_TO_BEGIN_SNAPSHOT;
	if (target->shift)
		watch_shift_ask_snapshot(target->shift);
	else
		begin_shift(watch, target, true);
}

/** One at a time, since each may take as much memory as its heap. A process near its limit goes first. */
static void share_snapshots(struct watch *watch)
{
	struct watched *next = NULL;
	enum trigger reason = TRIGGER_NONE;
	int64_t first_place = INT64_MAX;
	VEC_FOR_EACH (target, &watch->targets) {
		if (is_in_snapshot(target))
			return;
		if (target->meter->has_ended || (target->shift && !watch_shift_is_recording(target->shift)))
			continue;
		struct memory_reading memory = meter_for_triggers(target->meter);
		enum trigger trigger = triggers_check(&target->member.triggers, &memory, clock_now());
		bool is_urgent = trigger == TRIGGER_LEVEL || trigger == TRIGGER_HEAP_LEVEL;
		int64_t place = is_urgent ? -1 : target->member.snapshot_awaited_until;
		if ((trigger || target->member.is_snapshot_asked) && place < first_place) {
			next = target;
			reason = trigger;
			first_place = place;
		}
	}
	if (next && (first_place < 0 || !watch->meters.ledger.sheet))
		take_snapshot(watch, next, reason);
}

void watch_fleet_step(struct watch *watch)
{
	remove_ended(watch);
	search(watch);
	int64_t now = clock_now();
	VEC_FOR_EACH (target, &watch->targets)
		update_claim(watch, target, now);
	share_recorders(watch);
	share_snapshots(watch);
}
