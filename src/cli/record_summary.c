#include "cli/record_summary.h"

#include "cli/output.h"
#include "query/fate_text.h"

#define GROWERS_SHOWN 3

static void describe_file(struct answer *answer, const struct tally_view *view, const struct record_file_facts *file)
{
	answer_line(answer, STYLE_PLAIN, "Wrote %s of %s (pid %d) to %s: %s, with %zu snapshot%s.",
		    text_duration(view->time).text, view->name, view->pid, file->label, text_bytes(file->size).text,
		    file->snapshot_count, text_plural(file->snapshot_count));
	if (file->has_dropped)
		answer_line(answer, STYLE_PLAIN, "Parts of it were dropped to keep within --max-size.");
	answer_set(answer, "file", json_text(file->path));
	answer_set(answer, "bytes", json_integer((json_int_t)file->size));
	answer_set(answer, "pid", json_integer(view->pid));
	answer_set(answer, "name", json_text(view->name));
	answer_set(answer, "seconds", json_nanoseconds(view->time));
	answer_set(answer, "snapshots", json_integer((json_int_t)file->snapshot_count));
	answer_set(answer, "dropped", json_boolean(file->has_dropped));
	answer_set(answer, "peak_resident", json_integer((json_int_t)view->peak_resident));
}

static void describe_memory(struct answer *answer, const struct tally_view *view)
{
	static const char *const ways[] = { [ACCOUNT_MANAGED] = "on the GC heap", [ACCOUNT_MALLOC] = "with malloc" };
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (view->peak_resident)
		buffer_printf(&text, "Resident memory peaked at %s. ", text_bytes(view->peak_resident).text);
	size_t told = 0;
	for (enum account account = 0; account < ARRAY_LENGTH(ways); account++)
		if (view->allocated[account] > 0)
			buffer_printf(&text, "%s %s %s",
				      told++             ? " and"
				      : view->is_sampled ? "It allocated about"
							 : "It allocated",
				      text_bytes((uint64_t)view->allocated[account]).text, ways[account]);
	if (text.size)
		answer_line(answer, STYLE_PLAIN, "%.*s%s", (int)(text.size - !told), buffer_text(&text),
			    told ? "." : "");
}

static void describe_growers(struct answer *answer, const struct tally_view *view)
{
	if (view->grower_count)
		answer_line(answer, STYLE_PLAIN, "Growing fastest at the end:");
	for (size_t i = 0; i < MIN(view->grower_count, GROWERS_SHOWN); i++) {
		AUTO(drop_memory) char *line = grower_line(&view->growers[i]);
		answer_line(answer, STYLE_PLAIN, "%s", line);
	}
}

static void suggest(struct answer *answer, const struct tally_view *view, const struct record_file_facts *file)
{
	AUTO(drop_memory) char *why = text_command("why", file->path, NULL);
	AUTO(drop_memory) char *stacks = text_command("stacks", file->path, NULL);
	AUTO(drop_memory) char *timeline = text_command("timeline", file->path, NULL);
	bool has_stacks = view->recorded[ACCOUNT_MANAGED] || view->recorded[ACCOUNT_MALLOC];
	const char *next[] = { file->snapshot_count || fate_is_out_of_memory(&view->fate) ? why : NULL,
			       has_stacks ? stacks : NULL, timeline };
	bool is_first = true;
	for (size_t i = 0; i < ARRAY_LENGTH(next); i++) {
		if (!next[i])
			continue;
		if (is_first)
			answer_suggest(answer, next[i]);
		else
			answer_line(answer, STYLE_COMMAND, "      %s", next[i]);
		is_first = false;
	}
}

struct error *record_summary_print(const struct record_loop *loop, const struct arguments *arguments, bool is_taken)
{
	struct tally_view view;
	tally_read(loop->tally, &view);
	struct record_file_facts file = record_file_facts(loop->file);
	AUTO(answer_deinit) struct answer answer = { 0 };
	describe_file(&answer, &view, &file);
	answer_tell_out_of_memory(&answer, &view.fate);
	describe_memory(&answer, &view);
	describe_growers(&answer, &view);
	if (file.can_reopen)
		suggest(&answer, &view, &file);
	// People have read them as they came.
	if (arguments->json)
		VEC_FOR_EACH (warning, &loop->warnings.strings)
			answer_warn(&answer, "%s", *warning);
	const char *output = is_taken || file.is_standard_output ? "-" : NULL;
	return command_report(&(struct arguments){ .json = arguments->json, .output = output }, &answer);
}
