#include "capture/recorder/agent_feed.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/reader.h"
#include "capture/recorder/mapping_tracker.h"

#define FAULTY_STACKS_TOLERATED 100 // one in that many
#define LEAST_CHECKED_STACKS 200
#define LONGEST_WAIT (20 * MILLISECOND)
#define MOST_PENDING ((size_t)1 << 22)
// Of each amount over the whole recording, without its sign: what a recording can hold. No sum can then overflow.
#define MOST_TURNOVER ((uint64_t)1 << 60)
#define AMOUNTS_IN_CHANGE 7

_Static_assert(COUNT_ONE == AGENT_COUNT_ONE, "counts have one unit");
_Static_assert((int)MAPPING_UNMAP == AGENT_UNMAP && (int)MAPPING_PROTECT == AGENT_PROTECT, "calls have one numbering");

DEFINE_VEC(agent_change_vec, struct agent_change);
DEFINE_VEC(agent_mapping_vec, struct agent_mapping);

struct agent_feed {
	struct agent_link *link;
	struct process *process;
	struct activity *activity;
	struct site_names *names;
	struct mapping_tracker *tracker; // used only if the agent sees native memory
	struct buffer messages;
	struct agent_report report;
	struct agent_change_vec incoming; // of the report that is being read
	uint32_t resolved_sites;
	uint64_t turnover[AMOUNTS_IN_CHANGE], mapped;

	// Since the last tick, by the agent's sites:
	struct agent_change_vec sums;
	struct map sum_of_site;
	struct {
		int64_t live, peak;
	} totals[ACCOUNT_COUNT];
	struct agent_mapping_vec mappings;
};

struct agent_feed *agent_feed_create(struct agent_link *link, struct process *process,
				     const struct recorder_options *options, struct activity *activity)
{
	struct agent_feed *feed = xcalloc(1, sizeof(*feed));
	feed->link = link;
	feed->process = process;
	feed->activity = activity;
	feed->names = site_names_create(process, &options->capture, activity);
	feed->tracker = mapping_tracker_create(process, activity, options->is_frugal);
	return feed;
}

void agent_feed_destroy(struct agent_feed *feed)
{
	if (!feed)
		return;
	agent_link_destroy(feed->link);
	site_names_destroy(feed->names);
	mapping_tracker_destroy(feed->tracker);
	buffer_deinit(&feed->messages);
	agent_change_vec_deinit(&feed->incoming);
	agent_change_vec_deinit(&feed->sums);
	map_deinit(&feed->sum_of_site);
	agent_mapping_vec_deinit(&feed->mappings);
	free(feed);
}

const struct agent_link *agent_feed_link(const struct agent_feed *feed)
{
	return feed->link;
}

uint32_t agent_feed_facts(const struct agent_feed *feed)
{
	return feed->report.facts;
}

static bool add_turnover(uint64_t *turnover, uint64_t amount)
{
	if (amount > MOST_TURNOVER - *turnover)
		return false;
	*turnover += amount;
	return true;
}

static bool is_possible_change(struct agent_feed *feed, const struct agent_change *change)
{
	const int64_t amounts[AMOUNTS_IN_CHANGE] = {
		change->allocated.bytes, change->allocated.count, change->live.bytes,      change->live.count,
		change->at_peak.bytes,   change->at_peak.count,   change->temporary_count,
	};
	for (size_t i = 0; i < AMOUNTS_IN_CHANGE; i++)
		if (!add_turnover(&feed->turnover[i], amounts[i] < 0 ? -(uint64_t)amounts[i] : (uint64_t)amounts[i]))
			return false;
	return true;
}

static struct agent_amount sum_of(struct agent_amount a, struct agent_amount b)
{
	return (struct agent_amount){ a.bytes + b.bytes, a.count + b.count };
}

static enum account account_of(const struct agent_feed *feed, const struct agent_change *change)
{
	return site_names_account(feed->names, (uint32_t)change->site);
}

/** A tick has several reports, and takes its peak from the highest. */
static void add_up_report(struct agent_feed *feed)
{
	bool is_highest[ACCOUNT_COUNT];
	int64_t peaks[ACCOUNT_COUNT] = { 0 };
	VEC_FOR_EACH (change, &feed->incoming)
		peaks[account_of(feed, change)] += change->at_peak.bytes;
	for (enum account account = 0; account < ACCOUNT_COUNT; account++) {
		int64_t peak = feed->totals[account].live + peaks[account];
		is_highest[account] = peak > feed->totals[account].peak;
		if (is_highest[account])
			feed->totals[account].peak = peak;
	}
	VEC_FOR_EACH (sum, &feed->sums)
		if (is_highest[account_of(feed, sum)])
			sum->at_peak = sum->live;
	VEC_FOR_EACH (change, &feed->incoming) {
		uint32_t *index = map_entry(&feed->sum_of_site, change->site);
		if (*index == MAP_ABSENT) {
			*index = (uint32_t)feed->sums.count;
			agent_change_vec_push(&feed->sums, (struct agent_change){ .site = change->site });
		}
		struct agent_change *sum = &feed->sums.items[*index];
		enum account account = account_of(feed, change);
		if (is_highest[account])
			sum->at_peak = sum_of(sum->live, change->at_peak);
		sum->allocated = sum_of(sum->allocated, change->allocated);
		sum->live = sum_of(sum->live, change->live);
		sum->temporary_count += change->temporary_count;
		feed->totals[account].live += change->live.bytes;
	}
	feed->incoming.count = 0;
}

static bool take_record(struct agent_feed *feed, uint32_t kind, struct reader *r)
{
	union {
		struct agent_frame frame;
		struct agent_node node;
		struct agent_site site;
		struct agent_change change;
		struct agent_mapping mapping;
		struct agent_report report;
	} record;
#define READ(member) (reader_copy(r, &record.member, sizeof(record.member)), !r->failed)
	uint32_t site_count = site_names_count(feed->names);
	switch (kind) {
	case AGENT_FRAMES:
		return READ(frame) && site_names_add_frame(feed->names, record.frame);
	case AGENT_NODES:
		return READ(node) && site_names_add_node(feed->names, record.node);
	case AGENT_SITES:
		return READ(site) && site_names_add_site(feed->names, record.site);
	case AGENT_CHANGES:
		return READ(change) && record.change.site < site_count && feed->incoming.count < site_count &&
		       is_possible_change(feed, &record.change) &&
		       agent_change_vec_push(&feed->incoming, record.change);
	case AGENT_MAPPINGS:
		return READ(mapping) && record.mapping.site < site_count && record.mapping.kind <= AGENT_PROTECT &&
		       site_names_account(feed->names, record.mapping.site) == ACCOUNT_MMAP &&
		       add_turnover(&feed->mapped, record.mapping.accessible ? record.mapping.size : 0) &&
		       feed->mappings.count < MOST_PENDING && agent_mapping_vec_push(&feed->mappings, record.mapping);
	case AGENT_REPORT:
		if (!READ(report))
			return false;
		feed->report = record.report;
		add_up_report(feed);
		return true;
	default:
		return false;
	}
#undef READ
}

static bool take_messages(struct agent_feed *feed)
{
	struct reader r = reader_over(feed->messages.data, feed->messages.size);
	while (reader_left(&r)) {
		uint32_t kind = reader_u32(&r);
		for (uint32_t count = reader_u32(&r); count; count--)
			if (!take_record(feed, kind, &r))
				return false;
	}
	return !r.failed;
}

static bool has_stopped(const struct agent_feed *feed)
{
	return feed->report.facts & AGENT_HAS_STOPPED;
}

static void read_messages(struct agent_feed *feed, int64_t wait)
{
	if (has_stopped(feed))
		return;
	bool was_recording = agent_link_is_recording(feed->link);
	agent_link_read(feed->link, wait, &feed->messages);
	if (!take_messages(feed)) {
		activity_warn(feed->activity,
			      "the agent's memory was overwritten, so its later allocations are missing");
		agent_link_stop(feed->link);
		feed->report.facts |= AGENT_HAS_STOPPED;
	} else if (!was_recording && !has_stopped(feed)) {
		activity_warn(feed->activity,
			      "heapwhy did not run for some seconds, so the agent turned itself off, and "
			      "later allocations are missing");
		feed->report.facts |= AGENT_HAS_STOPPED;
	}
}

void agent_feed_poll(struct agent_feed *feed)
{
	read_messages(feed, 0);
	agent_link_set_named(feed->link, site_names_resolve_native(feed->names));
}

static bool keeps_waiting(const struct agent_feed *feed, int64_t deadline)
{
	return !has_stopped(feed) && clock_now() < deadline && !process_has_exited(feed->process);
}

/** A program without .NET passes the agent on, and its successor greets. An app does not. */
static void check_for_exec(struct agent_feed *feed)
{
	if (has_stopped(feed) || !(feed->report.facts & AGENT_HAS_RUNTIME) || !agent_link_is_gone_from(feed->process))
		return;
	activity_warn(feed->activity, "the process replaced itself with another program, so later allocations are "
				      "missing, and what was live then is still shown as live");
	feed->report.facts |= AGENT_HAS_STOPPED;
}

void agent_feed_catch_up(struct agent_feed *feed, int64_t limit)
{
	uint32_t bell = agent_link_ring(feed->link);
	int64_t deadline = clock_now() + limit;
	do
		read_messages(feed, MIN(limit, LONGEST_WAIT));
	while ((int32_t)(feed->report.bell - bell) < 0 && keeps_waiting(feed, deadline));
	if ((int32_t)(feed->report.bell - bell) < 0)
		check_for_exec(feed);
}

void agent_feed_stop(struct agent_feed *feed, int64_t limit)
{
	if (feed->report.facts & (AGENT_IS_EXITING | AGENT_HAS_STOPPED))
		return;
	// Names first: the order to stop also lets go of a process that has just begun to exit.
	agent_feed_catch_up(feed, limit);
	site_names_resolve(feed->names, feed->report.code_generation);
	if (feed->report.facts & (AGENT_IS_EXITING | AGENT_HAS_STOPPED))
		return;
	agent_link_stop(feed->link);
	int64_t deadline = clock_now() + limit;
	while (keeps_waiting(feed, deadline))
		read_messages(feed, LONGEST_WAIT);
	while (agent_link_is_recording(feed->link) && clock_now() < deadline && !process_has_exited(feed->process))
		clock_sleep(MILLISECOND);
}

void agent_feed_give_up(struct agent_feed *feed)
{
	feed->report.facts |= AGENT_HAS_STOPPED;
}

static void resolve(struct agent_feed *feed)
{
	site_names_resolve(feed->names, feed->report.code_generation);
	feed->resolved_sites = site_names_count(feed->names);
}

uint32_t agent_feed_stack_of(struct agent_feed *feed, uint32_t site)
{
	if (site >= site_names_count(feed->names))
		return STACK_NONE;
	if (site >= feed->resolved_sites)
		resolve(feed);
	uint32_t number = site_names_find(feed->names, site);
	return feed->activity->sites.items[number].stack;
}

struct account_facts agent_feed_account(const struct agent_feed *feed, enum account account)
{
	const struct agent_report *report = &feed->report;
	bool from_start = report->facts & AGENT_FROM_START;
	if (account == ACCOUNT_MANAGED && report->facts & AGENT_SEES_MANAGED)
		return (struct account_facts){ true, report->facts & AGENT_SEES_LIFETIMES, from_start,
					       report->facts & AGENT_IS_BIASED, report->managed_interval };
	if (account != ACCOUNT_MANAGED && report->facts & AGENT_SEES_NATIVE)
		return (struct account_facts){ true, true, from_start, false,
					       account == ACCOUNT_MALLOC ? report->malloc_interval : 0 };
	return (struct account_facts){ 0 };
}

static void state_facts(struct agent_feed *feed)
{
	const struct agent_report *report = &feed->report;
	struct activity *activity = feed->activity;
	for (enum account account = 0; account < ACCOUNT_COUNT; account++)
		if (agent_feed_account(feed, account).recorded)
			activity->accounts[account] = agent_feed_account(feed, account);
	if (report->facts & AGENT_SEES_MANAGED && !(report->facts & AGENT_SEES_LIFETIMES))
		activity_warn(activity,
			      "this runtime cannot follow lifetimes after an attach without a change to its GC, so "
			      "managed stacks show what was allocated and not what is live; `heapwhy run` gives both");
	if (report->refusal)
		activity_warn(activity, "the runtime refused to report allocations to the agent (0x%08" PRIX32 ")",
			      report->refusal);
	if (report->shortened_stacks)
		activity_warn(activity,
			      "the agent's tables filled up, so later stacks have only their innermost frames, "
			      "or are <untracked>");
	static const char *const lost[] = { "some managed objects could not be followed, so live bytes are too low",
					    "some malloc blocks could not be followed, so live bytes are too low",
					    "some calls of mmap were lost, so their memory is <untracked>" };
	for (enum account account = 0; account < ACCOUNT_COUNT; account++)
		if (report->dropped[account])
			activity_warn(activity, "%s", lost[account]);
}

/** Several of the agent's sites may be one of the activity's, such as the tiers of one method. */
static void report_sums(struct agent_feed *feed, struct tick *tick)
{
	AUTO(map_deinit) struct map change_of_site = { 0 };
	VEC_FOR_EACH (sum, &feed->sums) {
		uint32_t site = site_names_find(feed->names, (uint32_t)sum->site);
		uint32_t *index = map_entry(&change_of_site, site);
		if (*index == MAP_ABSENT) {
			*index = (uint32_t)tick->changes.count;
			site_change_vec_push(&tick->changes, (struct site_change){ .site = site });
		}
		const int64_t values[MEASURE_COUNT] = {
			[MEASURE_ALLOCATED_BYTES] = sum->allocated.bytes,
			[MEASURE_ALLOCATED_COUNT] = sum->allocated.count,
			[MEASURE_LIVE_BYTES] = sum->live.bytes,
			[MEASURE_LIVE_COUNT] = sum->live.count,
			[MEASURE_TEMPORARY_COUNT] = sum->temporary_count,
			[MEASURE_PEAK_BYTES] = sum->at_peak.bytes - sum->live.bytes,
			[MEASURE_PEAK_COUNT] = sum->at_peak.count - sum->live.count,
		};
		int64_t *total = tick->changes.items[*index].values;
		for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
			total[measure] += values[measure];
	}
	feed->sums.count = 0;
	map_deinit(&feed->sum_of_site);
	memset(feed->totals, 0, sizeof(feed->totals));
}

static void report_mappings(struct agent_feed *feed, struct tick *tick, bool is_last)
{
	VEC_FOR_EACH (call, &feed->mappings) {
		uint32_t site = call->kind == AGENT_UNMAP ? 0 : site_names_find(feed->names, call->site);
		mapping_tracker_add(feed->tracker,
				    &(struct mapping_call){ (enum mapping_call_kind)call->kind, call->address,
							    call->size, call->accessible, site });
	}
	feed->mappings.count = 0;
	mapping_tracker_read(feed->tracker, is_last);
	mapping_tracker_report(feed->tracker, tick);
}

void agent_feed_hurry(struct agent_feed *feed)
{
	mapping_tracker_hurry(feed->tracker);
}

void agent_feed_report(struct agent_feed *feed, struct tick *tick, bool is_last)
{
	resolve(feed);
	state_facts(feed);
	report_sums(feed, tick);
	if (feed->report.facts & AGENT_SEES_NATIVE)
		report_mappings(feed, tick, is_last);
	// Not sooner, since most faults come at the start.
	if (is_last && feed->report.checked_stacks >= LEAST_CHECKED_STACKS &&
	    feed->report.faulty_stacks > feed->report.checked_stacks / FAULTY_STACKS_TOLERATED)
		activity_warn(feed->activity, "%" PRIu64 " of the %" PRIu64 " stacks that were checked lacked a frame",
			      feed->report.faulty_stacks, feed->report.checked_stacks);
	if (feed->report.checked_stacks) {
		tick_add_reading(tick, feed->activity, "heapwhy/stacks-checked", "",
				 (double)feed->report.checked_stacks);
		tick_add_reading(tick, feed->activity, "heapwhy/stacks-lacking-a-frame", "",
				 (double)feed->report.faulty_stacks);
	}
}
