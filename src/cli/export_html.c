#include "cli/export_html.h"

#include <stdio.h>

#include "base/output_file.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "cli/view/report_contents.h"
#include "formats/recording_writer.h"

#define SCRATCH_NAME_SIZE sizeof("/proc/self/fd/2147483647")

/** A report asks many questions, and all must be about the same moment. */
static struct error *store_snapshot(struct source *source, int *file, char name[SCRATCH_NAME_SIZE])
{
	TRY(scratch_file_create(file));
	snprintf(name, SCRATCH_NAME_SIZE, "/proc/self/fd/%d", *file);
	AUTO(drop_recording_writer)
	struct recording_writer *writer = recording_writer_create(*file, "a temporary file");
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	terminal_progress("Taking a snapshot of %s", source_argument(source));
	TRY(source_send(source, SOURCE_LAST, recording_writer_sink(writer), &snapshot));
	return recording_writer_commit(writer);
}

struct error *export_html(const struct arguments *arguments, struct output_file *output)
{
	AUTO(view_deinit) struct view view;
	view_init(&view, &arguments->capture);
	if (arguments->baseline)
		TRY(view_files_add(&view.files, arguments->baseline));
	const char *argument = arguments_operand(arguments, 0);
	AUTO(drop_source) struct source *source = NULL;
	AUTO(drop_fd) int scratch = -1;
	char scratch_name[SCRATCH_NAME_SIZE] = "";
	TRY(source_open(argument, &arguments->capture, &source));
	AUTO(drop_memory) char *name = source_is_live(source) ? xasprintf("pid %s", source_argument(source)) : NULL;
	view.files.last_name = name;
	if (source_is_live(source))
		TRY(store_snapshot(source, &scratch, scratch_name));
	TRY(view_files_add(&view.files, *scratch_name ? scratch_name : argument));

	AUTO(report_deinit) struct report report = report_make(&view);
	AUTO(answer_deinit) struct answer answer = { 0 };
	TRY(report_fill(&report, arguments->show_values, &answer));
	TRY(report_write(&report, output->fd, arguments->output));
	TRY(output_file_publish(output));
	answer_line(&answer, STYLE_PLAIN, "Wrote a report to %s. It holds %s.", output_label(arguments->output),
		    arguments->show_values ? "contents of strings, which may be secrets" : "no contents of strings");
	answer_set(&answer, "file", json_text(arguments->output));
	return command_report(arguments, &answer);
}
