#include "cli/input.h"

#include "cli/terminal.h"
#include "cli/view/snapshot_shelf.h"

static struct error *load(struct input *input, const struct arguments *arguments, const char *argument, unsigned parts)
{
	bool is_live = input->source && source_is_live(input->source);
	terminal_progress(is_live ? "Taking a snapshot of %s" : "Reading %s", argument);
	TRY(arguments->page ? snapshot_shelf_borrow(arguments->page->snapshots, argument, &arguments->capture,
						    &input->loan, &input->snapshot)
			    : source_load_for_questions(input->source, parts, &input->snapshot));
	input->subject = (struct subject){
		.snapshot = input->snapshot,
		.source = argument,
		.sysroot = arguments->capture.sysroot,
		.dac = arguments->capture.dac,
		.is_live = is_live,
	};
	terminal_progress("Analysing %s objects", text_count(input->snapshot->graph.node_count).text);
	return NULL;
}

struct error *input_load(struct input *input, const struct arguments *arguments, const char *argument, unsigned parts)
{
	if (!arguments->page) {
		TRY(source_open(argument, &arguments->capture, &input->source));
		return input_load_snapshot(input, arguments, parts);
	}
	// Opening may mean unpacking. So it is left out, unless the caller may want to see what kind of file failed.
	struct error *error = load(input, arguments, argument, parts);
	if (error)
		error_discard(source_open(argument, &arguments->capture, &input->source));
	return error;
}

struct error *input_load_snapshot(struct input *input, const struct arguments *arguments, unsigned parts)
{
	return load(input, arguments, source_argument(input->source), parts);
}

void input_deinit(struct input *input)
{
	if (!input->loan.item)
		snapshot_destroy(input->snapshot);
	input->snapshot = NULL;
	loan_deinit(&input->loan);
	source_destroy(TAKE(input->source));
}

struct error *error_no_identity(const char *before, const char *after, const char *type)
{
	AUTO(drop_memory)
	char *command = text_command("paths", "--type", type ? type : "*", "--baseline", before, after, NULL);
	return error_hint(
		error_unsupported(
			"--only needs object identity, which these snapshots do not have: a GC moves objects"),
		"Take both in one recording, with --track-objects. Or to see what holds the growth, run: %s", command);
}
