#include "cli/command.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "query/memory.h"
#include "source/activity_source.h"

static struct error *show_readings(const struct arguments *arguments, struct source *source)
{
	terminal_progress("Reading %s", source_argument(source));
	AUTO(timeline_deinit) struct timeline timeline = timeline_make(0, 0, 1);
	TRY(source_read_activity(source, false, &timeline.sink, &timeline.activity));
	timeline_finish(&timeline);
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_memory_readings(&timeline, source_argument(source), &answer));
	return command_print(arguments, &answer);
}

/** Those before the last, of the same process. If there are more than @top in all, they are evenly spaced. */
static struct error *read_earlier_pages(struct source *source, size_t top, struct ledger_page_vec *pages,
					struct answer *answer)
{
	size_t total = source_snapshot_count(source), count = top ? MIN(MAX(top, 2), total) : total;
	AUTO(drop_snapshot) struct snapshot *last = NULL;
	if (total < 2)
		return NULL;
	TRY(source_load_facts(source, total - 1, &last));
	for (size_t i = 0; i + 1 < count; i++) {
		size_t index = i * (total - 1) / (count - 1);
		terminal_progress("Reading %s:%zu", source_argument(source), index + 1);
		AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
		AUTO(drop_error) struct error *error = source_load(source, index, LEDGER_PARTS, &snapshot);
		if (error)
			answer_warn(answer, "%s", error->message);
		else if (snapshot->process.pid != last->process.pid)
			answer_warn(answer, "the snapshots of pid %u are left out", snapshot->process.pid);
		else if (!snapshot->memory.known)
			answer_warn(answer, "the snapshots that have no residency are left out");
		else
			TRY(ledger_pages_add(pages, snapshot, index + 1));
	}
	if (count < total)
		answer_set(answer, "snapshots_omitted", json_integer((json_int_t)(total - count)));
	return NULL;
}

static struct error *run(const struct arguments *arguments)
{
	// Refused beforehand, since either would cost the target a long pause for nothing.
	if (arguments->capture.mode == CAPTURE_EVENTS || arguments->capture.mode == CAPTURE_DUMP)
		return error_hint(error_usage("--mode %s gives no residency", arguments->mode), "Leave out --mode.");
	AUTO(input_deinit) struct input input = { 0 };
	TRY(source_open(arguments_operand(arguments, 0), &arguments->capture, &input.source));
	source_options(input.source)->needs_dac = true;
	if (!source_snapshot_count(input.source) && source_has_activity(input.source))
		return show_readings(arguments, input.source);
	AUTO(answer_deinit) struct answer answer = { 0 };
	AUTO(ledger_page_vec_deinit) struct ledger_page_vec pages = { 0 };
	TRY(read_earlier_pages(input.source, arguments->top, &pages, &answer));
	TRY(input_load_snapshot(&input, arguments, LEDGER_PARTS));
	if (pages.count && input.snapshot->memory.known)
		TRY(ledger_pages_add(&pages, input.snapshot, source_snapshot_count(input.source)));
	TRY(query_memory(&input.subject, &pages, arguments->top, &answer));
	return command_print(arguments, &answer);
}

const struct command memory_command = {
	.name = "memory",
	.usage = "[SOURCE]",
	.summary = "Show where every resident byte is, and what the container is charged for",
	.details = "The rows add up to the resident set. It needs no agent. A recording shows them for each snapshot,\n"
		   "and FILE:N for one. A core does not say which pages were resident.\n",
	.options = OPTIONS_TABLE OPTIONS_CAPTURE,
	.most_operands = 1,
	.run = run,
};
