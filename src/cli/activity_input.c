#include "cli/activity_input.h"

#include "cli/terminal.h"

struct error *account_parse(const char *kind, enum account *ret)
{
	const char *const names[] = { account_name(ACCOUNT_MANAGED), account_name(ACCOUNT_MALLOC),
				      account_name(ACCOUNT_MMAP) };
	unsigned account = ACCOUNT_COUNT;
	TRY(arguments_choose("--kind", kind, names, ARRAY_LENGTH(names), &account));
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

int64_t activity_time_of(const struct activity *activity, const struct snapshot *snapshot)
{
	bool belongs = snapshot->process.pid == activity->process.pid && snapshot->taken_at >= activity->started_at;
	return belongs ? MAX(snapshot->taken_at - activity->started_at, 1) : 0;
}
