// A socket that is not closed takes little memory, but a descriptor and a port, of which a process has few.
#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"

#define LEAST_GAIN 4
#define MOST_OBJECTS_PER_SOCKET 16

struct counted count_sockets(const struct trend *trend)
{
	struct counted counted = { "sockets", trend->held[0].sockets, trend->held[trend->count - 1].sockets };
	return counted.now >= counted.before + LEAST_GAIN ? counted : (struct counted){ 0 };
}

static int64_t gain_of(const struct evidence *evidence, uint32_t holder)
{
	return (int64_t)(census_count_of(evidence->last, holder) - census_count_of(evidence->first, holder));
}

/**
 * A socket that waits to receive is held by the framework, and its owner through the call that awaits it. This gives
 * the deepest of the user's types below @lead that multiplies as the sockets do, or NULL.
 */
static const char *find_owner(const struct evidence *evidence, const struct hold *lead, int64_t sockets_gained)
{
	const struct holder_tree *tree = evidence->growth->tree;
	for (uint32_t holder = evidence->last->holder_count; holder-- > lead->holder;) {
		int64_t gained = gain_of(evidence, holder);
		if (2 * gained >= sockets_gained && gained <= 2 * sockets_gained && !holder_is_root(tree, holder) &&
		    holder_type_of(tree, holder)->rank == RANK_USER && holder_is_under(tree, holder, lead->holder))
			return holder_type_of(tree, holder)->name;
	}
	return NULL;
}

bool explain_sockets(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding)
{
	const struct hold *lead = &suspect->holds.items[0];
	int64_t gained = (int64_t)(finding->counted.now - finding->counted.before);
	// A few connections beside many objects that have none are not what the holder is filling with.
	if (!gained || gain_of(evidence, lead->subject) > MOST_OBJECTS_PER_SOCKET * gained)
		return false;
	const char *owner =
		finding->is_users_type || finding->is_users_holder ? NULL : find_owner(evidence, lead, gained);
	if (owner) {
		finding->type = owner;
		finding->objects = finding_describe_objects(evidence, owner);
		finding->is_users_type = true;
	}
	const char *verb = finding_verb(evidence);
	finding->kind = "sockets";
	if (strcmp(finding->type, KNOWN_SOCKET) == 0)
		finding->title = string_pool_format(evidence->strings, "%s %s open sockets", finding->name, verb);
	else if (finding->is_users_holder)
		finding->title = string_pool_format(evidence->strings, "%s %s %s, whose sockets are open",
						    finding->name, verb, finding->objects);
	else
		finding->title = string_pool_format(evidence->strings, "More and more %s keep their sockets open",
						    finding->objects);
	finding->advice =
		"Close or dispose each when its work is done, also after an error, or share one connection. A "
		"socket that is still held, or waits to receive, is never finalized.";
	return true;
}

static uint32_t find_connector(const struct site_evidence *evidence)
{
	static const char *const networking[] = { "System.Net.Sockets.", "System.Net.Http.", "System.Net.Security.",
						  NULL };
	const struct site_history *history = evidence->history;
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = evidence->activity->stacks };
	for (uint32_t index = 0; index < history->latest.sites.count; index++) {
		const struct site *site = &evidence->activity->sites.items[index];
		bool is_socket = strcmp(site->type, KNOWN_SOCKET) == 0;
		if (site->account == ACCOUNT_MANAGED &&
		    (is_socket || stack_has_function(vote.profile, site->stack, networking)))
			stack_vote_add(&vote, site->stack, is_socket, site_allocated_lately(history, index));
	}
	return stack_vote_winner(&vote);
}

bool find_unowned_sockets(const struct site_evidence *evidence, struct finding *ret)
{
	struct counted counted = { .what = "sockets" };
	if (!site_history_keeps_rising(evidence->history, LEVEL_SOCKETS, &counted.before, &counted.now))
		return false;
	const struct site_history *history = evidence->history;
	const struct trend nothing = { .count = 2, .times = { history->stored->time, history->latest.time } };
	*ret = site_finding_make(evidence, &nothing, find_connector(evidence));
	ret->stack_is_guessed = ret->stack != STACK_NONE;
	ret->kind = ret->name = "sockets";
	ret->objects = "objects for networking";
	ret->counted = counted;
	ret->title = "The process has more and more open sockets";
	if (!*evidence->activity->process.runtime)
		ret->advice = "Close each socket when its work is done, also after an error.";
	else if (evidence->has_snapshots)
		ret->advice =
			"No holder has most of them, so they wait for their finalizers, or native code opened them. "
			"Dispose each socket, client and HttpResponseMessage when its work is done.";
	else
		ret->advice = "Close each when its work is done. It takes four snapshots to name their owners.";
	return true;
}
