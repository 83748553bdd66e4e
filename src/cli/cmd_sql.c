#include <errno.h>

#include "cli/activity_input.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "query/sql/sql.h"

#define LONGEST_QUERY (16 * MIB)

struct sql_loader {
	struct sql_source base;
	const struct arguments *arguments;
	struct input input;
};

static void sql_loader_deinit(struct sql_loader *loader)
{
	input_deinit(&loader->input);
}

static struct error *load_heap(struct sql_source *base, unsigned parts, const struct subject **ret)
{
	struct sql_loader *loader = CONTAINER_OF(base, struct sql_loader, base);
	*ret = &loader->input.subject;
	return input_load_snapshot(&loader->input, loader->arguments, parts);
}

/** As `stacks` does. */
static struct error *load_allocations(struct sql_source *base, struct allocations *allocations)
{
	struct source *source = CONTAINER_OF(base, struct sql_loader, base)->input.source;
	struct allocations_request request = {
		.account = ACCOUNT_COUNT,
		.uses_origins = source_names_snapshot(source),
		.estimates_untracked = true,
	};
	return allocations_load(allocations, source, &request);
}

static struct error *load_timeline(struct sql_source *base, struct timeline *timeline)
{
	struct source *source = CONTAINER_OF(base, struct sql_loader, base)->input.source;
	terminal_progress("Reading %s", source_argument(source));
	*timeline = timeline_make(0, 0, 0);
	TRY(source_read_activity(source, false, &timeline->sink, &timeline->activity));
	timeline_finish(timeline);
	return NULL;
}

static struct error *read_query(const char *operand, struct buffer *query)
{
	if (operand && strcmp(operand, "-") != 0) {
		buffer_append_text(query, operand);
		return NULL;
	}
	if (!operand && isatty(STDIN_FILENO))
		return error_usage("sql needs a query after the source, or on standard input");
	for (ssize_t got; (got = read(STDIN_FILENO, buffer_reserve(query, 64 * KIB), 64 * KIB));) {
		if (got < 0)
			return error_hint(error_os(errno, "reading standard input"), "Give the query as an argument.");
		query->size += got;
		if (query->size > LONGEST_QUERY)
			return error_usage("the query is longer than %s", text_bytes(LONGEST_QUERY).text);
	}
	if (strlen(buffer_text(query)) != query->size)
		return error_hint(error_usage("the query on standard input has a NUL byte"), "Save it as UTF-8.");
	return NULL;
}

static struct error *run(const struct arguments *arguments)
{
	AUTO(sql_loader_deinit)
	struct sql_loader loader = { .base = { load_heap, load_allocations, load_timeline }, .arguments = arguments };
	TRY(source_open(arguments_operand(arguments, 0), &arguments->capture, &loader.input.source));
	AUTO(buffer_deinit) struct buffer query = { 0 };
	TRY(read_query(arguments_operand(arguments, 1), &query));

	const struct sql_question question = { buffer_text(&query), arguments->show_values, arguments->top };
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(query_sql(&loader.base, &question, &answer));
	return command_print(arguments, &answer);
}

const struct command sql_command = {
	.name = "sql",
	.usage = "SOURCE [QUERY] [--show-values]",
	.summary = "Ask anything else in SQL, of objects, references, stacks and the timeline",
	.details = "QUERY is one SELECT in SQLite's dialect. Left out, or as -, it is read from standard input.\n"
		   "Tables: objects, types, refs, roots, strings, fields, stacks, frames, timeline and gcs.\n"
		   "`PRAGMA table_info(objects)` lists the columns of one.\n",
	.options = "show-values" OPTIONS_TABLE OPTIONS_CAPTURE,
	.least_operands = 1,
	.most_operands = 2,
	.run = run,
};
