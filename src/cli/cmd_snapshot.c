#include "base/clock.h"
#include "base/file.h"
#include "base/file_name.h"
#include "base/output_file.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "formats/recording.h"
#include "formats/recording_writer.h"
#include "process/mappings.h"

static char *default_name(const struct source *source)
{
	return file_name_for_now(path_file_name(source_argument(source)), ".heapwhy");
}

static struct error *report(const struct arguments *arguments, const struct source *source,
			    const struct snapshot *snapshot, const char *path, bool can_reopen)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	answer_line(&answer, STYLE_PLAIN, "Wrote %s objects (%s, live and dead) of %s to %s.",
		    text_count(snapshot->object_count).text, text_bytes(snapshot->object_bytes).text,
		    *snapshot->process.name ? snapshot->process.name : source_argument(source), output_label(path));
	if (source_is_live(source) && snapshot->stop_count > 1)
		answer_line(&answer, STYLE_PLAIN,
			    "The process stood still %u times, for %s at most and %s in all (%s mode).",
			    snapshot->stop_count, text_duration(snapshot->pause).text,
			    text_duration(snapshot->total_pause).text, snapshot_mode_name(snapshot->mode));
	else if (source_is_live(source))
		answer_line(&answer, STYLE_PLAIN, "The process stood still for %s (%s mode).",
			    text_duration(snapshot->pause).text, snapshot_mode_name(snapshot->mode));
	answer_set(&answer, "file", json_text(path));
	answer_set(&answer, "objects", json_integer((json_int_t)snapshot->object_count));
	answer_set(&answer, "bytes", json_integer((json_int_t)snapshot->object_bytes));
	answer_set(&answer, "pause_ms", json_real((double)snapshot->pause / MILLISECOND));
	answer_set(&answer, "total_pause_ms", json_real((double)snapshot->total_pause / MILLISECOND));
	answer_set(&answer, "stops", json_integer(snapshot->stop_count));
	answer_set(&answer, "mode", json_text(snapshot_mode_name(snapshot->mode)));
	answer_set(&answer, "dangling_references", json_integer((json_int_t)snapshot->dangling_references));
	answer_warn_of(&answer, snapshot, NULL);
	AUTO(drop_memory) char *next = text_command("why", path, NULL);
	if (can_reopen)
		answer_suggest(&answer, next);
	return command_report(arguments, &answer);
}

static struct error *run(const struct arguments *arguments)
{
	AUTO(input_deinit) struct input input = { 0 };
	TRY(source_open(arguments_operand(arguments, 0), &arguments->capture, &input.source));
	AUTO(drop_memory) char *path = arguments->output ? xstrdup(arguments->output) : default_name(input.source);
	if (!output_file_is_diverted(path) && source_is_file_at(input.source, path))
		return error_hint(error_usage("-o %s would replace the source", path),
				  "Give the snapshot a name of its own.");

	// The output comes first, so that a mistake there costs a live target no pause.
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&output, path));
	TRY(output_check_binary(&output, "a recording"));
	source_options(input.source)->output_is_memory = file_is_in_memory(output.fd);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(output.fd, path);
	terminal_progress("Taking a snapshot of %s", source_argument(input.source));
	TRY(source_send(input.source, SOURCE_LAST, recording_writer_sink(writer), &input.snapshot));
	TRY(recording_writer_commit(writer));
	if (!output.is_stream)
		TRY(recording_verify(output.fd, path));
	TRY(output_file_publish(&output));
	return report(arguments, input.source, input.snapshot, path, output_file_can_reopen(&output));
}

const struct command snapshot_command = {
	.name = "snapshot",
	.usage = "[SOURCE] [-o FILE]",
	.summary = "Store one heap snapshot of a process or a core",
	.details = "The process stands still while its heap is copied. No GC is forced. Nothing is loaded into it,\n"
		   "unless Yama asks for its consent to ptrace.\n"
		   "Only an app without a DAC, single-file or Native AOT, lists its own heap in a GC instead.\n"
		   "The file holds field values and the start of every string, unless you give --redact.\n",
	.options = OPTIONS_ANSWER OPTIONS_CAPTURE,
	.most_operands = 1,
	.via = { .content = VIA_SNAPSHOT, .extension = ".heapwhy" },
	.run = run,
};
