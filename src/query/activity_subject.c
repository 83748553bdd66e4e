#include "query/activity_subject.h"

#include <math.h>
#include <stdio.h>

#define LONGEST_IN_SECONDS (600 * SECOND)

struct short_text text_moment(int64_t time)
{
	struct short_text result;
	intmax_t seconds = time / SECOND;
	if (time < LONGEST_IN_SECONDS)
		snprintf(result.text, sizeof(result.text), "%.1f s", (double)time / SECOND);
	else
		snprintf(result.text, sizeof(result.text), "%02jd:%02jd:%02jd", seconds / 3600, seconds / 60 % 60,
			 seconds % 60);
	return result;
}

struct short_text text_error(double error)
{
	struct short_text result = { "" };
	if (!isnan(error))
		snprintf(result.text, sizeof(result.text), "±%.0f%%", ceil(100 * error));
	return result;
}

double error_rounded(double error)
{
	return ceil(error * 1e4) / 1e4;
}

json_t *json_error(double error)
{
	return isfinite(error) ? json_real(error_rounded(error)) : json_null();
}

void activity_introduce(const struct activity *activity, const struct tick_range *range, struct answer *answer)
{
	const struct process_identity *process = &activity->process;
	answer_set(answer, "process", json_text(process->name));
	answer_set(answer, "pid", json_integer(process->pid));
	answer_say(answer, STYLE_FAINT, "%s%spid %u", process->name, *process->name ? ", " : "", process->pid);
	if (*process->runtime)
		answer_say(answer, STYLE_FAINT, ", .NET %s", process->runtime);
	if (range->duration) {
		answer_set(answer, "duration_seconds", json_nanoseconds(range->duration));
		answer_set(answer, "from_seconds", json_nanoseconds(range->start));
		answer_set(answer, "to_seconds", json_nanoseconds(range->end));
		answer_say(answer, STYLE_FAINT, ", recorded for %s", text_duration(range->duration).text);
	}
	if (range->start || range->end != range->duration)
		answer_say(answer, STYLE_FAINT, ": from %s to %s", text_moment(range->start).text,
			   text_moment(range->end).text);
	answer_blank_line(answer);
	VEC_FOR_EACH (warning, &activity->stacks->warnings)
		answer_warn(answer, "%s", *warning);
}

void activity_qualify(const struct activity *activity, enum account account, struct answer *answer)
{
	const struct account_facts *facts = &activity->accounts[account];
	const char *name = account_name(account);
	answer_set(answer, "estimated", json_boolean(facts->sample_interval));
	if (facts->sample_interval && facts->is_biased)
		answer_warn(answer,
			    "%s allocations were sampled at fixed distances, which favours some sizes and patterns, so "
			    "the error has no bound; `heapwhy run --exact` counts each one",
			    name);
	if (!facts->has_lifetimes)
		answer_warn(
			answer,
			"the recording has no lifetimes of %s allocations, so it cannot tell what is live or temporary",
			name);
	if (!facts->from_start && account == ACCOUNT_MMAP)
		answer_warn(answer, "the recording began after the process did: earlier mappings have no stacks");
	else if (!facts->from_start)
		answer_warn(answer, "the recording began after the process did: earlier %s allocations have no stacks",
			    name);
}
