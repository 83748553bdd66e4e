#include "cli/activity_input.h"

#include "cli/terminal.h"
#include "query/activity_subject.h"

struct error *account_parse(const char *kind, bool of_types, enum account *ret)
{
	const char *const names[] = { account_name(ACCOUNT_MANAGED), account_name(ACCOUNT_MALLOC),
				      account_name(ACCOUNT_MMAP) };
	unsigned account = of_types ? ACCOUNT_MANAGED : ACCOUNT_COUNT;
	TRY(arguments_choose("--kind", kind, names, ARRAY_LENGTH(names), &account));
	if (of_types && account != ACCOUNT_MANAGED)
		return error_usage("only --kind managed has types");
	*ret = account;
	return NULL;
}

/** The recorder's warnings say why an account is missing or incomplete. */
static void repeat_warnings(const struct activity *activity)
{
	VEC_FOR_EACH (warning, &activity->stacks->warnings)
		terminal_warn("%s", *warning);
}

struct error *activity_choose_account(const struct activity *activity, const char *source, enum account *account)
{
	enum account first = 0;
	while (first < ACCOUNT_COUNT && !activity->accounts[first].recorded)
		first++;
	*account = *account == ACCOUNT_COUNT ? first : *account;
	if (*account < ACCOUNT_COUNT && activity->accounts[*account].recorded)
		return NULL;
	repeat_warnings(activity);
	if (first == ACCOUNT_COUNT)
		return error_hint(error_unsupported("%s has no allocation stacks", source),
				  "`heapwhy timeline` shows what it does have.");
	return error_hint(error_unsupported("%s has no stacks of %s allocations", source, account_name(*account)),
			  *account == ACCOUNT_MANAGED ? "No .NET runtime was recorded. Try --kind %s."
						      : "They need the agent, and no --no-native. Try --kind %s.",
			  account_name(first));
}

struct error *activity_check_trace(const struct source *source, const struct activity *activity, enum account account)
{
	account = account == ACCOUNT_COUNT ? ACCOUNT_MANAGED : account;
	if (!source_is_trace(source) || activity->accounts[account].recorded)
		return NULL;
	repeat_warnings(activity);
	return error_hint(
		error_unsupported("%s has no stacks of %s allocations", source_argument(source), account_name(account)),
		"%s`heapwhy run` and `heapwhy attach` record them. Try --kind %s.",
		account == ACCOUNT_MANAGED ? "`heapwhy trace collect --profile gc-verbose`, " : "",
		activity->accounts[ACCOUNT_MANAGED].recorded ? "managed" : "cpu with `heapwhy stacks`");
}

struct error *activity_need_lifetimes(const struct activity *activity, const char *source, enum account account)
{
	if (activity->accounts[account].has_lifetimes)
		return NULL;
	repeat_warnings(activity);
	AUTO(drop_memory)
	char *command = text_command("stacks", source, "--kind", account_name(account), "--cost", "allocated", NULL);
	return error_hint(
		error_unsupported("%s has no lifetimes of %s allocations, so it cannot tell what is live or temporary",
				  source, account_name(account)),
		"For what was allocated, run: %s", command);
}

struct error *activity_check_range(const struct tick_range *range, const char *source)
{
	if (range->from && range->from >= range->duration)
		return error_hint(error_not_found("%s ends after %s", source, text_duration(range->duration).text),
				  "Give an earlier --from.");
	return NULL;
}

static struct error *ignore_tick(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	(void)sink, (void)activity, (void)tick;
	return NULL;
}

struct error *activity_load_details(struct source *source, struct activity **ret)
{
	return source_read_activity(source, false, &(struct tick_sink){ ignore_tick }, ret);
}

struct error *activity_load_stacks(struct source *source, struct activity **ret)
{
	return source_read_activity(source, true, &(struct tick_sink){ ignore_tick }, ret);
}

int64_t activity_time_of(const struct activity *activity, const struct snapshot *snapshot)
{
	bool belongs = snapshot->process.pid == activity->process.pid && snapshot->taken_at >= activity->started_at;
	return belongs ? MAX(snapshot->taken_at - activity->started_at, 1) : 0;
}

/** *@ret is 0 if the last snapshot is not of the activity, or if there is none. */
static struct error *find_snapshot_time(struct source *source, int64_t *ret)
{
	if (!source_has_activity(source) || (!source_snapshot_count(source) && !source_names_snapshot(source)))
		return NULL;
	AUTO(drop_snapshot) struct snapshot *facts = NULL;
	AUTO(drop_activity) struct activity *details = NULL;
	TRY(source_load_facts(source, SOURCE_LAST, &facts));
	TRY(activity_load_details(source, &details));
	*ret = activity_time_of(details, facts);
	if (*ret || !source_names_snapshot(source))
		return NULL;
	return error_hint(error_not_found("%s is not from the recording of pid %u, which is the file's last",
					  source_argument(source), details->process.pid),
			  "`heapwhy timeline` lists the snapshots that are.");
}

static struct error *read_ticks(struct allocations *allocations, struct source *source, enum account *account)
{
	const char *name = source_argument(source);
	TRY(source_read_activity(source, true, &allocations->sink, &allocations->activity));
	allocations_finish(allocations);
	TRY(activity_check_range(&allocations->range, name));
	if (allocations->range.to && allocations->range.to < allocations->known_from)
		return error_hint(error_not_found("%s lacks the stacks before %s", name,
						  text_moment(allocations->known_from).text),
				  "That part was dropped or is damaged. Choose a later time.");
	TRY(activity_check_trace(source, allocations->activity, *account));
	return activity_choose_account(allocations->activity, name, account);
}

static struct error *add_origins(struct allocations *allocations, struct source *source, bool estimates_untracked)
{
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	TRY(source_load(source, SOURCE_LAST, PART_ORIGINS, &snapshot));
	return snapshot->origins.stacks ? allocations_use_origins(allocations, snapshot, estimates_untracked) : NULL;
}

struct error *allocations_load(struct allocations *allocations, struct source *source,
			       struct allocations_request *request)
{
	*allocations = allocations_make(request->from, request->to);
	terminal_progress("Reading %s", source_argument(source));
	// `heapwhy snapshot FILE:N` copies origins, and no ticks.
	if (source_recording(source) && !source_has_activity(source) && !request->from && !request->to &&
	    (request->account == ACCOUNT_MANAGED || request->account == ACCOUNT_COUNT))
		TRY(add_origins(allocations, source, request->estimates_untracked));
	if (allocations->has_origins) {
		request->account = ACCOUNT_MANAGED;
		return NULL;
	}

	bool ends_at_snapshot = request->ends_at_snapshot || source_names_snapshot(source);
	if (ends_at_snapshot && request->to)
		return error_usage("%s ends at its snapshot, so it takes no --to", source_argument(source));
	int64_t snapshot_time = 0;
	if (ends_at_snapshot || request->uses_origins)
		TRY(find_snapshot_time(source, &snapshot_time));
	if (ends_at_snapshot && snapshot_time && snapshot_time <= request->from)
		return error_hint(
			error_not_found("%s was taken at %s", source_argument(source), text_moment(snapshot_time).text),
			"Give an earlier --from.");
	if (ends_at_snapshot)
		allocations->range.to = snapshot_time;
	TRY(read_ticks(allocations, source, &request->account));
	allocations->origins_at = snapshot_time;
	if (request->uses_origins && snapshot_time && request->account == ACCOUNT_MANAGED)
		TRY(add_origins(allocations, source, request->estimates_untracked));
	return NULL;
}
