#include "cli/command.h"
#include "cli/output.h"
#include "formats/event_counter.h"
#include "query/events.h"

static const struct events_options {
	const char *provider, *event;
	bool list;
} defaults;

#define AT(member) offsetof(struct events_options, member)
static const struct option_row options[] = {
	{ "provider", "NAME", OPTION_TEXT, AT(provider), "only this provider's events; may be a glob", 0 },
	{ "event", "NAME|ID", OPTION_TEXT, AT(event), "only events of this name or id; may be a glob", 0 },
	{ "list", NULL, OPTION_FLAG, AT(list), "show the events themselves in time order, with their fields", 0 },
};

static struct error *run(const struct arguments *arguments)
{
	const struct events_options *own = arguments->own;
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(arguments_operand(arguments, 0), &arguments->capture, &source));

	AUTO(events_deinit) struct events events = { 0 };
	AUTO(event_counter_deinit)
	struct event_counter counter = { .events = &events, .provider = own->provider, .event = own->event };
	if (own->list)
		counter.most_listed = arguments->top ? arguments->top : UINT64_MAX;
	const struct nettrace_sink sink = event_counter_sink(&counter);
	struct nettrace_summary trace;
	TRY(source_read_trace(source, &sink, &trace));
	event_counter_finish(&counter, &trace);

	const struct events_question question = { own->provider || own->event, own->list, arguments->top };
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_events(&events, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command events_command = {
	.name = "events",
	.usage = "FILE [--provider NAME] [--event NAME|ID] [--list]",
	.summary = "Count or list the events of a .nettrace",
	.options = OPTIONS_TABLE OPTIONS_VIA,
	OWN_OPTIONS(options, defaults),
	.least_operands = 1,
	.most_operands = 1,
	.run = run,
};
