#include "cli/options.h"

#include <strings.h>

#include "analysis/type_name.h"
#include "base/file_name.h"
#include "cli/units.h"
#include "process/mappings.h"

#define AT(member) offsetof(struct arguments, member)

// clang-format off
static const struct option_row option_rows[] = {
	{ "process-id", "PID", OPTION_COUNT, AT(process_id), "the process (default: the only .NET process)", 'p' },
	{ "name", "NAME", OPTION_TEXT, AT(process_name), "the process, by its name or its container's id", 'n' },
	{ "diagnostic-port|dport", "PATH", OPTION_TEXT, AT(diagnostic_port), "wait for a runtime at this socket; PATH,connect calls one", 0 },
	{ "resume-runtime", NULL, OPTION_FLAG, AT(resume_runtime), "let a runtime that waits at its start go on (default true)", 0 },
	{ "show-child-io", NULL, OPTION_FLAG, AT(show_child_io), "leave the launched program its input and output", 0 },
	{ "dsrouter", "KIND", OPTION_TEXT, AT(dsrouter), "not supported: start dotnet-dsrouter, and give --diagnostic-port", 0 },
	{ "type", "T", OPTION_TEXT, AT(type), "a full type name, a name without namespace, or a glob", 0 },
	{ "within", "GROUP=NAME", OPTION_LIST, AT(within), "only the objects of that row of `heap --by GROUP`", 0 },
	{ "by", "GROUP", OPTION_TEXT, AT(by), "what a row stands for", 0 },
	{ "sort", "KEY", OPTION_TEXT, AT(sort), "order the rows by bytes (default), retained or count", 0 },
	{ "dead", NULL, OPTION_FLAG, AT(dead), "the unreachable objects instead of the live ones", 0 },
	{ "incoming", NULL, OPTION_FLAG, AT(incoming), "follow references backwards, towards the roots", 0 },
	{ "depth", "N", OPTION_COUNT, AT(depth), "how many levels of the tree", 0 },
	{ "through", "NAMES", OPTION_TEXT, AT(through), "open only this branch: its rows' names, one on each line", 0 },
	{ "baseline", "SOURCE", OPTION_TEXT, AT(baseline), "an earlier snapshot to compare with", 0 },
	{ "only", "WHICH", OPTION_TEXT, AT(only), "only new, survived or dead objects; needs object identity", 0 },
	{ "duration", "D", OPTION_DURATION, AT(duration), "how long to watch a live target", 0 },
	{ "show-values", NULL, OPTION_FLAG, AT(show_values), "show strings and field values, which may be secrets", 0 },
	{ "format", "F", OPTION_TEXT, AT(format), "the format to write", 0 },
	{ "top", "N", OPTION_COUNT, AT(top), "how many rows (default 20; 0 is all)", 0 },
	{ "json", NULL, OPTION_FLAG, AT(json), "answer in JSON", 0 },
	{ "csv", NULL, OPTION_FLAG, AT(csv), "answer in CSV", 0 },
	{ "output", "FILE", OPTION_TEXT, AT(output), "write to FILE; - is standard output", 'o' },
	{ "mode", "M", OPTION_TEXT, AT(mode), "how to read a live heap: auto (default), copy, stream, dump or events", 0 },
	{ "max-pause", "D", OPTION_DURATION, AT(capture.max_pause), "the longest stop of the target (default 5s)", 0 },
	{ "no-agent", NULL, OPTION_FLAG, AT(capture.no_agent), "load nothing into the process", 0 },
	{ "redact", NULL, OPTION_FLAG, AT(capture.redact), "keep no strings or field values", 0 },
	{ "sysroot", "DIR", OPTION_TEXT, AT(capture.sysroot), "where the files of a core from elsewhere are", 0 },
	{ "dac", "FILE", OPTION_TEXT, AT(capture.dac), "the target's libmscordaccore.so", 0 },
	{ "symbols", "DIR", OPTION_TEXT, AT(capture.symbols), "where the PDBs are, if not beside the assemblies", 0 },
	{ "via", "COMMAND", OPTION_TEXT, AT(via), "run on another machine, through a command such as 'ssh HOST'", 0 },
	{ "via-heapwhy", "PATH", OPTION_TEXT, AT(via_heapwhy), "a heapwhy that is already there, in place of sending one", 0 },
	{ "via-timeout", "D", OPTION_DURATION, AT(via_timeout), "give up on a silent connection after this long (default 60s)", 0 },
	{ "help", NULL, OPTION_FLAG, AT(help), "show this help", 'h' },
	{ "version", NULL, OPTION_FLAG, AT(version), "show the version", 0 },
};
// clang-format on

/** Whether @word, up to @length, is one of the words in @list, which may be NULL. */
static bool list_has(const char *list, const char *word, size_t length)
{
	for (const char *at = list; at && *at; at += strspn(at, " |")) {
		size_t span = strcspn(at, " |");
		if (span && span == length && strncmp(at, word, length) == 0)
			return true;
		at += span;
	}
	return false;
}

bool option_is_listed(const char *list, const struct option_row *row)
{
	return list_has(list, row->name, strcspn(row->name, "|"));
}

static bool is_own(const struct command *command, const struct option_row *row)
{
	for (size_t i = 0; command && i < command->own_option_count; i++)
		if (row == &command->own_options[i])
			return true;
	return false;
}

/** The options that a line may name, whether or not @command, which may be NULL, takes them. */
static const struct option_row *known_option(const struct command *command, size_t index)
{
	size_t own = command ? command->own_option_count : 0;
	if (index < own)
		return &command->own_options[index];
	for (size_t i = 0; i < ARRAY_LENGTH(option_rows); i++) {
		bool hidden = false;
		for (size_t k = 0; k < own; k++)
			hidden |= option_is_listed(command->own_options[k].name, &option_rows[i]);
		if (!hidden && index-- == own)
			return &option_rows[i];
	}
	return NULL;
}

static bool command_takes(const struct command *command, const struct option_row *row)
{
	return is_own(command, row) || option_is_listed(command->options, row) || option_is_listed("help version", row);
}

const struct option_row *command_option(const struct command *command, size_t index)
{
	const struct option_row *row = NULL;
	for (size_t i = 0; (row = known_option(command, i)); i++)
		if (command_takes(command, row) && !index--)
			break;
	return row;
}

const struct option_row *common_option(size_t index)
{
	return known_option(NULL, index);
}

bool arguments_given(const struct arguments *arguments, const char *name)
{
	VEC_FOR_EACH (given, &arguments->given)
		if (list_has(*given, name, strcspn(name, "|")))
			return true;
	return false;
}

const char *arguments_text(const struct arguments *arguments, const char *name)
{
	const struct option_row *row = NULL;
	for (size_t i = 0; (row = command_option(arguments->command, i)); i++) {
		const char *values = is_own(arguments->command, row) ? arguments->own : (const void *)arguments;
		if (row->kind == OPTION_TEXT && option_is_listed(name, row))
			return *(const char *const *)(values + row->offset);
	}
	return NULL;
}

static bool is_near_miss(const char *typed, const char *name)
{
	return name_distance(typed, name) <= 1 + strlen(name) / 6 || (strlen(typed) > 1 && starts_with(name, typed));
}

const char *command_word(const struct command *command)
{
	const char *space = strrchr(command->name, ' ');
	return space ? space + 1 : command->name;
}

struct error *command_find(const struct command *tool, const char *name, const struct command **ret)
{
	const char *near = NULL;
	for (const struct command *const *command = tool ? tool->subcommands : commands; *command; command++) {
		if (strcmp(command_word(*command), name) == 0) {
			*ret = *command;
			return NULL;
		}
		if (!near && is_near_miss(name, command_word(*command)))
			near = (*command)->name;
	}
	struct error *error = tool ? error_usage("%s has no command '%s'", tool->name, name)
				   : error_usage("there is no command '%s'", name);
	return near ? error_hint(error, "Did you mean `heapwhy %s`?", near)
		    : error_hint(error, "`heapwhy %s%s--help` lists the commands.", tool ? tool->name : "",
				 tool ? " " : "");
}

struct error *arguments_choose(const char *option, const char *value, const char *const *choices, size_t count,
			       unsigned *ret)
{
	if (!value)
		return NULL;
	AUTO(buffer_deinit) struct buffer list = { 0 };
	for (unsigned i = 0; i < count; i++) {
		if (strcasecmp(value, choices[i]) == 0) {
			*ret = i;
			return NULL;
		}
		buffer_printf(&list, "%s%s", !i ? "" : i + 1 < count ? ", " : " or ", choices[i]);
	}
	return error_hint(error_usage("%s cannot be '%s'", option, value), "Choose %s.", buffer_text(&list));
}

static struct error *unknown_option(const struct command *command, const char *word, size_t length)
{
	AUTO(drop_memory) char *name = xstrndup(word, length);
	struct error *error = error_usage("there is no option %s", name);
	const struct option_row *row = NULL;
	for (size_t i = 0; (row = command ? command_option(command, i) : known_option(NULL, i)); i++) {
		AUTO(drop_memory) char *known = xasprintf("%.*s", OPTION_NAME(row));
		if (is_near_miss(name + strspn(name, "-"), known))
			return error_hint(error, "Did you mean --%s?", known);
	}
	return error;
}

static bool is_truth_value(const char *word)
{
	return word && (strcasecmp(word, "true") == 0 || strcasecmp(word, "false") == 0);
}

/** @value is NULL for a flag that stands alone. */
static struct error *store_option(struct arguments *arguments, const struct option_row *option, const char *value)
{
	static const char *const expected[] = {
		[OPTION_FLAG] = "true or false",
		[OPTION_TEXT] = "a value",
		[OPTION_LIST] = "a value",
		[OPTION_COUNT] = "a whole number",
		[OPTION_DURATION] = "a duration such as 500ms, 30s, 5m or 00:00:30",
		[OPTION_SIZE] = "a size such as 512M or 2GiB",
	};
	void *place =
		(is_own(arguments->command, option) ? (char *)arguments->own : (char *)arguments) + option->offset;
	bool understood = true;
	switch (option->kind) {
	case OPTION_FLAG:
		*(bool *)place = !value || strcasecmp(value, "true") == 0;
		understood = !value || is_truth_value(value);
		break;
	case OPTION_LIST:
		text_vec_push(place, value);
		understood = *value;
		break;
	case OPTION_TEXT:
		*(const char **)place = value;
		understood = *value;
		break;
	case OPTION_COUNT:
		understood = units_parse_count(value, place);
		break;
	case OPTION_DURATION:
		understood = units_parse_duration(value, place) && *(int64_t *)place > 0;
		break;
	case OPTION_SIZE:
		understood = units_parse_size(value, place);
		break;
	}
	return understood
		       ? NULL
		       : error_usage("--%.*s needs %s, not '%s'", OPTION_NAME(option), expected[option->kind], value);
}

/** Abbreviations are refused: a script that used one would break when an option is added. */
static const struct option_row *find_option(const struct command *command, const char *word, size_t length)
{
	const struct option_row *row = NULL;
	for (size_t i = 0; (row = known_option(command, i)); i++)
		if (word[1] == '-' ? list_has(row->name, word + 2, length - 2) : row->letter == word[1])
			break;
	return row;
}

/** Takes the option at **@words, and moves on to its value if that is the next word. */
static struct error *take_option(struct arguments *arguments, char ***words)
{
	// Microsoft's tools also take --format:json, -p=12, -? and a truth value after a flag.
	bool in_tool = arguments->tool;
	const char *word = in_tool && strcmp(**words, "-?") == 0 ? "-h" : **words;
	const char *next = (*words)[1];
	bool is_long = word[1] == '-';
	size_t length = is_long ? strcspn(word, in_tool ? "=:" : "=") : 2;
	const struct option_row *row = find_option(arguments->command, word, length);
	if (!row)
		return unknown_option(arguments->command, word, is_long ? length : strlen(word));
	const char *value = word[length] ? word + length : NULL;
	if (value && (is_long || (in_tool && strchr("=:", *value))))
		value++;
	if (row->kind == OPTION_FLAG && value && !in_tool)
		return error_usage("%.*s takes no value", (int)length, word);
	if (!value && (row->kind != OPTION_FLAG || (in_tool && is_truth_value(next)))) {
		if (!next)
			return error_usage("%s needs a value", word);
		if (starts_with(next, "--"))
			return error_usage("--%.*s needs a value before %s", OPTION_NAME(row), next);
		value = *++*words;
	}
	if (row->kind != OPTION_FLAG && row->kind != OPTION_LIST && arguments_given(arguments, row->name))
		return error_usage("--%.*s is given twice", OPTION_NAME(row));
	text_vec_push(&arguments->given, row->name);
	return store_option(arguments, row, value);
}

static void take_command(struct arguments *arguments, const struct command *command)
{
	arguments->command = command;
	if (command->subcommands)
		arguments->tool = command;
	if (command->own_size)
		arguments->own = memcpy(xcalloc(1, command->own_size), command->own_defaults, command->own_size);
}

static struct error *take_operand(struct arguments *arguments, const char *word)
{
	if (arguments->command && !arguments->command->subcommands) {
		text_vec_push(&arguments->operands, word);
		return NULL;
	}
	TRY(command_find(arguments->tool, word, &arguments->command));
	take_command(arguments, arguments->command);
	return NULL;
}

/** Called through a link named dotnet-trace, heapwhy is `heapwhy trace`. */
static void take_program_name(struct arguments *arguments, const char *path)
{
	static const char prefix[] = "dotnet-";
	const char *name = path_file_name(path);
	const struct command *tool = NULL;
	if (starts_with(name, prefix) && !error_discard(command_find(NULL, name + strlen(prefix), &tool)) &&
	    tool->subcommands)
		arguments->command = arguments->tool = tool;
}

static struct error *read_words(struct arguments *arguments, char **words)
{
	for (; *words && strcmp(*words, "--") != 0; words++)
		TRY(**words == '-' && (*words)[1] ? take_option(arguments, &words) : take_operand(arguments, *words));
	if (!*words || !*++words)
		return NULL;
	if (arguments->command && arguments->command->launches)
		arguments->launch = words;
	for (; *words && !arguments->launch; words++)
		TRY(take_operand(arguments, *words));
	return NULL;
}

static struct error *check_options(const struct arguments *arguments)
{
	const struct command *command = arguments->command;
	if (arguments->via && !list_has(command->options, "via", strlen("via")))
		return error_hint(error_usage("%s does not take --via", command->name),
				  "Bring a file here first, with `heapwhy snapshot --via` or `heapwhy attach --via`.");
	const struct option_row *row = NULL;
	for (size_t i = 0; (row = known_option(command, i)); i++) {
		bool given = arguments_given(arguments, row->name);
		if (given && !command_takes(command, row))
			return error_usage("%s does not take --%.*s", command->name, OPTION_NAME(row));
		if (!given && option_is_listed(command->required, row))
			return error_usage("%s needs --%.*s %s", command->name, OPTION_NAME(row), row->value_name);
	}
	return NULL;
}

static struct error *check_against_command(const struct arguments *arguments)
{
	const struct command *command = arguments->command;
	if (command->subcommands)
		return error_hint(error_usage("%s needs a command", command->name), "`heapwhy %s --help` lists them.",
				  command->name);
	TRY(check_options(arguments));
	if (arguments->operands.count < command->least_operands)
		return error_usage("%s needs %u argument%s", command->name, command->least_operands,
				   text_plural(command->least_operands));
	if (arguments->operands.count > command->most_operands)
		return error_usage("'%s' is one argument too many",
				   arguments_operand(arguments, command->most_operands));
	if (!arguments->via && (arguments->via_heapwhy || arguments->via_timeout))
		return error_usage("--via-%s needs --via", arguments->via_heapwhy ? "heapwhy" : "timeout");
	if (arguments->json && arguments->csv)
		return error_usage("--json and --csv exclude each other");
	return NULL;
}

struct error *arguments_parse(struct arguments *arguments, int argc, char **argv)
{
	static const char *const modes[] = {
		[CAPTURE_AUTO] = "auto", [CAPTURE_COPY] = "copy",     [CAPTURE_STREAM] = "stream",
		[CAPTURE_DUMP] = "dump", [CAPTURE_EVENTS] = "events",
	};
	*arguments = (struct arguments){ .words = argv, .top = DEFAULT_TOP, .resume_runtime = true };
	if (argc < 1)
		return NULL;
	take_program_name(arguments, argv[0]);
	TRY(read_words(arguments, argv + 1));
	if (!arguments->command || arguments->help || arguments->version)
		return NULL;
	TRY(check_against_command(arguments));
	unsigned mode = CAPTURE_AUTO;
	TRY(arguments_choose("--mode", arguments->mode, modes, ARRAY_LENGTH(modes), &mode));
	arguments->capture.mode = mode;
	return NULL;
}

struct error *arguments_parse_for(struct arguments *arguments, const struct command *command, char **words)
{
	*arguments = (struct arguments){ .top = DEFAULT_TOP };
	take_command(arguments, command);
	TRY(read_words(arguments, words));
	return check_against_command(arguments);
}

void arguments_deinit(struct arguments *arguments)
{
	for (size_t i = 0; arguments->own && i < arguments->command->own_option_count; i++) {
		const struct option_row *row = &arguments->command->own_options[i];
		if (row->kind == OPTION_LIST)
			text_vec_deinit((void *)((char *)arguments->own + row->offset));
	}
	free(arguments->own);
	text_vec_deinit(&arguments->within);
	text_vec_deinit(&arguments->given);
	text_vec_deinit(&arguments->operands);
}
