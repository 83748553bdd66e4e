#include "cli/completion.h"

#include "capture/targets.h"
#include "cli/options.h"
#include "query/text.h"

#define GROUPS "type namespace assembly generation dominator root"
#define ACCOUNTS "managed malloc mmap"
#define COSTS "live peak peak-count allocated count temporary resident private-dirty private-clean shared"

/** The first row that fits counts. A test compares each with what the command says it takes. */
static const struct {
	const char *command; // or NULL for any
	const char *option, *choices;
} choices[] = {
	{ NULL, "mode", "auto copy stream dump events" },
	{ NULL, "only", "new survived dead" },
	{ NULL, "cost", COSTS },
	{ "heap", "by", GROUPS },
	{ "heap", "sort", "bytes retained count" },
	{ "diff", "by", GROUPS " stack" },
	{ "diff", "kind", ACCOUNTS },
	{ "timeline", "by", "function type" },
	{ "timeline", "kind", ACCOUNTS },
	{ NULL, "kind", ACCOUNTS " cpu" },
	{ "stacks", "view", "top top-down bottom-up callers types flame flame-reverse" },
	{ "stacks", "sort", "self total" },
	{ "export", "format", "gcdump pprof speedscope chromium folded html" },
	{ "counters collect", "format", "csv json" },
	{ NULL, "format", "NetTrace Speedscope Chromium" },
	{ "dump collect", "type", "Mini Heap Triage Full" },
};

/** What the words before the last one come to. */
struct line {
	const struct command *command;
	const struct option_row *awaited; // whose value comes next
	const struct command *topic;      // of `help`
	size_t operand_count;
	char *const *rest; // after "--", or NULL
	bool is_remote, is_lost;
};

struct offer {
	struct buffer *reply;
	const char *typed;
};

static void offer(const struct offer *to, const char *word, const char *description)
{
	if (!starts_with(word, to->typed))
		return;
	buffer_printf(to->reply, "%s\t", word);
	text_append_safe(to->reply, description);
	buffer_append_u8(to->reply, '\n');
}

static void offer_each(const struct offer *to, const char *list)
{
	AUTO(drop_memory) char *copy = xstrdup(list);
	for (char *rest = copy; rest;)
		offer(to, strsep(&rest, " |"), "");
}

static const struct option_row *option_at(const struct line *line, size_t index)
{
	return line->command ? command_option(line->command, index) : common_option(index);
}

static const struct option_row *find_option(const struct line *line, const char *word)
{
	AUTO(drop_memory) char *name = xstrndup(word, strcspn(word, "="));
	const struct option_row *row = NULL;
	for (size_t i = 0; (row = option_at(line, i)); i++)
		if (name[1] == '-' ? option_is_listed(name + 2, row) : name[1] && name[1] == row->letter && !name[2])
			break;
	return row;
}

static bool is(const struct line *line, const char *command)
{
	return line->command && strcmp(line->command->name, command) == 0;
}

static void take_word(struct line *line, const char *word)
{
	if (line->awaited) {
		// bash makes three words of --mode=copy.
		line->awaited = strcmp(word, "=") == 0 ? line->awaited : NULL;
	} else if (*word == '-' && word[1]) {
		const struct option_row *row = find_option(line, word);
		line->is_remote |= row && option_is_listed("via", row);
		line->awaited = row && row->kind != OPTION_FLAG && !strchr(word, '=') ? row : NULL;
	} else if (!line->command || line->command->subcommands) {
		line->is_lost |= error_discard(command_find(line->command, word, &line->command));
	} else if (!line->operand_count++ && is(line, "help")) {
		line->is_lost |= error_discard(command_find(NULL, word, &line->topic));
	}
}

/** A name that the shell would need quoted is left to its pid. */
static void offer_processes(const struct offer *to, bool pids, bool names)
{
	AUTO(target_list_deinit) struct target_list list;
	target_list_init(&list);
	VEC_FOR_EACH (target, &list.targets) {
		const char *name = target->process->name;
		AUTO(drop_memory) char *pid = xasprintf("%d", target->process->pid);
		AUTO(buffer_deinit) struct buffer quoted = { 0 };
		text_append_shell_word(&quoted, name);
		if (pids)
			offer(to, pid, name);
		if (names && *name != '-' && strcmp(buffer_text(&quoted), name) == 0)
			offer(to, name, ".NET process");
	}
}

static void complete_value(const struct offer *to, const struct line *line, const struct option_row *row)
{
	const char *kind = row->value_name;
	bool is_path = strcmp(kind, "FILE") == 0 || strcmp(kind, "PATH") == 0 || strcmp(kind, "SOURCE") == 0;
	buffer_append_text(to->reply, is_path ? "files\n" : strcmp(kind, "DIR") == 0 ? "folders\n" : "nothing\n");
	if (option_is_listed("process-id name", row) && !line->is_remote)
		offer_processes(to, row->kind == OPTION_COUNT, row->kind == OPTION_TEXT);
	for (size_t i = 0; i < ARRAY_LENGTH(choices); i++) {
		if (option_is_listed(choices[i].option, row) && (!choices[i].command || is(line, choices[i].command))) {
			offer_each(to, choices[i].choices);
			return;
		}
	}
}

static void complete_option(const struct offer *to, const struct line *line)
{
	buffer_append_text(to->reply, "nothing\n");
	const struct option_row *row = NULL;
	for (size_t i = 0; (row = option_at(line, i)); i++) {
		AUTO(drop_memory) char *name = xasprintf("--%.*s", OPTION_NAME(row));
		if (line->command || option_is_listed("help version", row))
			offer(to, name, row->help);
	}
}

static void complete_command(const struct offer *to, const struct command *const *list)
{
	buffer_append_text(to->reply, "nothing\n");
	for (; list && *list; list++)
		offer(to, command_word(*list), (*list)->summary);
}

/** The usage says what the operands are, up to where its options start. */
static void complete_operand(const struct offer *to, const struct line *line)
{
	const char *usage = line->operand_count < line->command->most_operands ? line->command->usage : "";
	AUTO(drop_memory) char *first = xstrndup(usage, strcspn(usage, " "));
	bool is_source = strstr(first, "SOURCE") || strstr(first, "BEFORE");
	bool takes_file = is_source || strstr(first, "FILE") || strstr(usage, "| FILE");
	buffer_append_text(to->reply, takes_file && !line->is_remote ? "files\n" : "nothing\n");
	if ((is_source || strstr(first, "TARGET")) && !line->is_remote)
		offer_processes(to, true, true);
	if (strchr(first, '|'))
		offer_each(to, first);
}

void completion_append(struct buffer *reply, char *const *words)
{
	struct line line = { 0 };
	for (; words[1] && !line.rest; words++)
		if (strcmp(*words, "--") == 0)
			line.rest = words + 1;
		else
			take_word(&line, *words);
	struct offer to = { reply, *words };
	const char *equals = *to.typed == '-' && to.typed[1] == '-' ? strchr(to.typed, '=') : NULL;
	const struct option_row *row = line.awaited ?: equals ? find_option(&line, to.typed) : NULL;
	if (line.is_lost) {
		buffer_append_text(reply, "nothing\n");
	} else if (line.rest) {
		buffer_append_text(reply,
				   line.command && line.command->launches && !words[1] ? "programs\n" : "files\n");
	} else if (row && row->value_name) {
		to.typed = !line.awaited ? equals + 1 : strcmp(to.typed, "=") == 0 ? "" : to.typed;
		complete_value(&to, &line, row);
	} else if (*to.typed == '-') {
		complete_option(&to, &line);
	} else if (!line.command || (is(&line, "help") && !line.operand_count)) {
		complete_command(&to, commands);
	} else if (line.command->subcommands || line.topic) {
		complete_command(&to, line.operand_count > 1 ? NULL : (line.topic ?: line.command)->subcommands);
	} else {
		complete_operand(&to, &line);
	}
}
