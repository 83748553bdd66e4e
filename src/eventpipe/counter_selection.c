#include "eventpipe/counter_selection.h"

#include <strings.h>

#define EVENT_COUNTERS_PREFIX "EventCounters\\"

static struct error *malformed(const char *problem)
{
	return error_hint(error_usage("--counters %s", problem),
			  "It reads like this: --counters 'System.Runtime,My.Meter[orders,latency]'");
}

/** The text at *@at up to one of @ends, without the spaces around it. */
static const char *take_name(struct counter_selection *selection, const char **at, const char *ends)
{
	*at += strspn(*at, " ");
	const char *start = *at;
	size_t length = strcspn(start, ends);
	*at += length;
	while (length && start[length - 1] == ' ')
		length--;
	return string_pool_format(&selection->strings, "%.*s", (int)length, start);
}

/** *@at is on the opening bracket. */
static struct error *parse_counters(struct counter_selection *selection, const char **at, struct counter_choice choice)
{
	while (**at == '[' ? !choice.counter : **at == ',') {
		++*at;
		choice.counter = take_name(selection, at, ",[]");
		if (*choice.counter)
			counter_choice_vec_push(&selection->choices, choice);
	}
	if (**at != ']')
		return malformed("has a [ without its ]");
	*at += 1 + strspn(*at + 1, " ");
	return NULL;
}

struct error *counter_selection_parse(struct counter_selection *selection, const char *text)
{
	// The runtime's syntax for a provider's arguments has no way to escape them.
	if (strpbrk(text, "\";"))
		return malformed("cannot hold a quotation mark or a semicolon");
	do {
		struct counter_choice choice = { .provider = take_name(selection, &text, ",[]") };
		choice.event_counters_only = starts_with(choice.provider, EVENT_COUNTERS_PREFIX);
		if (choice.event_counters_only)
			choice.provider += strlen(EVENT_COUNTERS_PREFIX);
		if (!*choice.provider)
			return malformed("lacks the name of a provider");
		if (choice.event_counters_only && counter_choice_is_pattern(&choice))
			return malformed("can have * only in the name of a Meter");
		size_t before = selection->choices.count;
		if (*text == '[')
			TRY(parse_counters(selection, &text, choice));
		if (selection->choices.count == before)
			counter_choice_vec_push(&selection->choices, choice);
		if (*text && *text != ',')
			return malformed("needs a comma between providers");
	} while (*text++);
	return NULL;
}

void counter_selection_deinit(struct counter_selection *selection)
{
	counter_choice_vec_deinit(&selection->choices);
	string_pool_deinit(&selection->strings);
}

bool counter_choice_is_pattern(const struct counter_choice *choice)
{
	return choice->provider[strlen(choice->provider) - 1] == '*';
}

static bool covers(const struct counter_choice *choice, const char *provider, const char *counter, bool from_meter)
{
	size_t length = counter_choice_is_pattern(choice) ? strlen(choice->provider) - 1 : SIZE_MAX;
	return strncasecmp(choice->provider, provider, MIN(length, strlen(choice->provider) + 1)) == 0 &&
	       !(from_meter && choice->event_counters_only) &&
	       (!choice->counter || strcasecmp(choice->counter, counter) == 0);
}

enum counter_match counter_selection_match(const struct counter_selection *selection, const char *provider,
					   const char *counter, bool from_meter)
{
	enum counter_match match = COUNTER_UNWANTED;
	VEC_FOR_EACH (choice, &selection->choices) {
		if (!covers(choice, provider, counter, from_meter))
			continue;
		if (choice->counter || choice->event_counters_only)
			return COUNTER_WANTED_ALWAYS;
		match = COUNTER_WANTED;
	}
	return match;
}

void counter_selection_take(struct counter_selection *selection, const char *provider, const char *counter,
			    bool from_meter)
{
	VEC_FOR_EACH (choice, &selection->choices)
		choice->seen |= covers(choice, provider, counter, from_meter);
}
