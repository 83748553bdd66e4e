// The runtime's timer queue keeps every pending timer alive, and with it whatever the timer would call or complete.
#include "analysis/findings/finding.h"

static bool is_in_timer_queue(const struct holder_tree *tree, const struct hold *hold)
{
	return hold_find_mechanism(tree, hold, MECHANISM_TIMER_QUEUE) == hold->holder;
}

static void explain_delays(const struct evidence *evidence, struct finding *finding)
{
	AUTO(buffer_deinit) struct buffer method = { 0 };
	if (known_describe_call(finding->type, &method)) {
		finding->title = string_pool_format(evidence->strings,
						    "The timer queue holds calls of %s that wait in Task.Delay",
						    buffer_text(&method));
		finding->advice = "Each call keeps its variables until its delay ends. Pass Task.Delay a token, and "
				  "cancel it when the call is no longer wanted.";
		return;
	}
	finding->title = "The timer queue holds Task.Delay tasks that have not ended";
	finding->advice =
		"A delay stays in the queue until its time is up, even if nothing waits for it any more, as "
		"after Task.WhenAny(work, Task.Delay(timeout)). Use work.WaitAsync(timeout), or pass the delay "
		"a token and cancel it when the work is done.";
}

bool explain_timer_queue(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding)
{
	const struct holder_tree *tree = evidence->growth->tree;
	const struct hold *lead = &suspect->holds.items[0];
	bool has_timers = false;
	VEC_FOR_EACH (hold, &suspect->holds)
		has_timers |= is_in_timer_queue(tree, hold);
	// A delay that was given a token is registered there too, but it is still the delay that has to end.
	bool queue_leads = is_in_timer_queue(tree, lead);
	bool token_leads = hold_find_mechanism(tree, lead, MECHANISM_TOKEN_SOURCE) != HOLDER_NONE;
	bool has_delays = hold_find_mechanism(tree, lead, MECHANISM_DELAY) != HOLDER_NONE;
	if (!queue_leads && !(has_timers && token_leads && has_delays))
		return false;

	finding->kind = "timer-queue";
	if (has_delays) {
		explain_delays(evidence, finding);
		return true;
	}
	finding->title = string_pool_format(evidence->strings, "The timer queue holds running timers, and their %s%s",
					    finding->handler ? "calls to " : "", finding->handler ?: finding->objects);
	finding->advice = "A timer keeps its callback and its state alive until it is disposed or has fired for the "
			  "last time. Dispose each Timer, and each CancellationTokenSource that has a timeout.";
	return true;
}
