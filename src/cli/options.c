#include "cli/options.h"

#include <getopt.h>

#include "analysis/type_name.h"
#include "cli/units.h"

#define AT(member) offsetof(struct arguments, member)

// clang-format off
const struct option_row option_rows[] = {
	{ "type", "T", OPTION_TEXT, AT(type), "a full type name, a name without namespace, or a glob", 0 },
	{ "by", "GROUP", OPTION_TEXT, AT(by), "what a row stands for", 0 },
	{ "sort", "KEY", OPTION_TEXT, AT(sort), "order the rows by bytes (default), retained or count", 0 },
	{ "dead", NULL, OPTION_FLAG, AT(dead), "the unreachable objects instead of the live ones", 0 },
	{ "incoming", NULL, OPTION_FLAG, AT(incoming), "follow references backwards, towards the roots", 0 },
	{ "depth", "N", OPTION_COUNT, AT(depth), "how many levels of the tree", 0 },
	{ "baseline", "SOURCE", OPTION_TEXT, AT(baseline), "an earlier snapshot to compare with", 0 },
	{ "only", "WHICH", OPTION_TEXT, AT(only), "only new, survived or dead objects; needs object identity", 0 },
	{ "duration", "D", OPTION_DURATION, AT(duration), "how long to watch a live target (default 30s)", 0 },
	{ "show-values", NULL, OPTION_FLAG, AT(show_values), "show strings and field values, which may be secrets", 0 },
	{ "format", "F", OPTION_TEXT, AT(format), "the format to write", 0 },
	{ "top", "N", OPTION_COUNT, AT(top), "how many rows (default 20; 0 is all)", 0 },
	{ "json", NULL, OPTION_FLAG, AT(json), "answer in JSON", 0 },
	{ "csv", NULL, OPTION_FLAG, AT(csv), "answer in CSV", 0 },
	{ "output", "FILE", OPTION_TEXT, AT(output), "write to FILE; - is standard output", 'o' },
	{ "mode", "M", OPTION_TEXT, AT(mode), "how to read a live heap: auto (default), copy or stream", 0 },
	{ "max-pause", "D", OPTION_DURATION, AT(capture.max_pause), "the longest stop of the target (default 5s)", 0 },
	{ "redact", NULL, OPTION_FLAG, AT(capture.redact), "keep no strings or field values", 0 },
	{ "sysroot", "DIR", OPTION_TEXT, AT(capture.sysroot), "where the files of a core from elsewhere are", 0 },
	{ "dac", "FILE", OPTION_TEXT, AT(capture.dac), "the target's libmscordaccore.so", 0 },
	{ "help", NULL, OPTION_FLAG, AT(help), "show this help", 'h' },
	{ "version", NULL, OPTION_FLAG, AT(version), "show the version", 0 },
};
// clang-format on
const size_t option_row_count = ARRAY_LENGTH(option_rows);

// What getopt_long() returns.
#define FOUND_OPERAND 1
#define FOUND_FIRST_ROW 256

struct parser {
	struct arguments *arguments;
	bool given[ARRAY_LENGTH(option_rows)];
	struct option long_options[ARRAY_LENGTH(option_rows) + 1];
	char letters[2 * ARRAY_LENGTH(option_rows) + 3];
};

static bool list_has(const char *list, const char *word)
{
	size_t length = strlen(word);
	for (const char *at = list ? strstr(list, word) : NULL; at; at = strstr(at + 1, word))
		if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

bool command_takes(const struct command *command, const struct option_row *option)
{
	return list_has(command->options, option->name) || list_has("help version", option->name);
}

static bool is_near_miss(const char *typed, const char *name)
{
	return name_distance(typed, name) <= 1 + strlen(name) / 6 ||
	       (strlen(typed) > 1 && strncmp(typed, name, strlen(typed)) == 0);
}

struct error *command_find(const char *name, const struct command **ret)
{
	const char *near = NULL;
	for (const struct command *const *command = commands; *command; command++) {
		if (strcmp((*command)->name, name) == 0) {
			*ret = *command;
			return NULL;
		}
		if (!near && is_near_miss(name, (*command)->name))
			near = (*command)->name;
	}
	struct error *error = error_usage("there is no command '%s'", name);
	return near ? error_hint(error, "Did you mean `heapwhy %s`?", near)
		    : error_hint(error, "`heapwhy --help` lists the commands.");
}

struct error *arguments_choose(const char *option, const char *value, const char *const *choices, size_t count,
			       unsigned *ret)
{
	if (!value)
		return NULL;
	AUTO(buffer_deinit) struct buffer list = { 0 };
	for (unsigned i = 0; i < count; i++) {
		if (strcmp(value, choices[i]) == 0) {
			*ret = i;
			return NULL;
		}
		buffer_printf(&list, "%s%s", !i ? "" : i + 1 < count ? ", " : " or ", choices[i]);
	}
	return error_hint(error_usage("%s cannot be '%s'", option, value), "Choose %s.", buffer_text(&list));
}

static struct error *unknown_option(const char *word)
{
	AUTO(drop_memory) char *name = xstrndup(word, strcspn(word, "="));
	const char *bare = name + strspn(name, "-");
	const char *near = NULL;
	for (size_t i = 0; i < option_row_count; i++) {
		if (bare == name + 2 && strcmp(bare, option_rows[i].name) == 0)
			return error_usage("%s takes no value", name);
		if (!near && is_near_miss(bare, option_rows[i].name))
			near = option_rows[i].name;
	}
	struct error *error = error_usage("there is no option %s", name);
	return near ? error_hint(error, "Did you mean --%s?", near) : error;
}

static struct error *store_option(struct arguments *arguments, const struct option_row *option, const char *value)
{
	static const char *const expected[] = {
		[OPTION_TEXT] = "a value",
		[OPTION_COUNT] = "a whole number",
		[OPTION_DURATION] = "a duration such as 500ms, 30s, 5m or 00:00:30",
		[OPTION_SIZE] = "a size such as 512M or 2GiB",
	};
	void *place = (char *)arguments + option->offset;
	bool understood = true;
	switch (option->kind) {
	case OPTION_FLAG:
		*(bool *)place = true;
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
	return understood ? NULL : error_usage("--%s needs %s, not '%s'", option->name, expected[option->kind], value);
}

static void parser_init(struct parser *parser, struct arguments *arguments)
{
	// '-' returns operands in their place, whatever POSIXLY_CORRECT says; ':' leaves the messages to us.
	*parser = (struct parser){ .arguments = arguments, .letters = "-:" };
	char *letter = parser->letters + 2;
	for (size_t i = 0; i < option_row_count; i++) {
		const struct option_row *row = &option_rows[i];
		int has_value = row->kind == OPTION_FLAG ? no_argument : required_argument;
		parser->long_options[i] = (struct option){ row->name, has_value, NULL, FOUND_FIRST_ROW + (int)i };
		if (row->letter)
			*letter++ = row->letter;
		if (row->letter && has_value)
			*letter++ = ':';
	}
}

/** @found is from getopt_long(), which read it in @word. */
static struct error *take_option(struct parser *parser, int found, const char *word)
{
	if (found == ':')
		return error_usage("%s needs a value", word);
	for (size_t i = 0; i < option_row_count; i++) {
		const struct option_row *row = &option_rows[i];
		// Abbreviations are refused: a script that used one would break when an option is added.
		bool spelled_out = found == FOUND_FIRST_ROW + (int)i && strcspn(word + 2, "=") == strlen(row->name);
		if (!spelled_out && found != row->letter)
			continue;
		if (row->kind != OPTION_FLAG && parser->given[i])
			return error_usage("--%s is given twice", row->name);
		if (row->kind != OPTION_FLAG && !strchr(word, '=') && strncmp(optarg, "--", 2) == 0)
			return error_usage("--%s needs a value before %s", row->name, optarg);
		parser->given[i] = true;
		return store_option(parser->arguments, row, optarg);
	}
	return unknown_option(word);
}

static struct error *take_operand(struct arguments *arguments, const char *word)
{
	if (!arguments->command)
		return command_find(word, &arguments->command);
	text_vec_push(&arguments->operands, word);
	return NULL;
}

static struct error *read_words(struct parser *parser, int argc, char **argv)
{
	struct arguments *arguments = parser->arguments;
	optind = 0;
	for (;;) {
		const char *word = argv[MAX(optind, 1)];
		int found = getopt_long(argc, argv, parser->letters, parser->long_options, NULL);
		if (found == -1)
			break;
		TRY(found == FOUND_OPERAND ? take_operand(arguments, optarg) : take_option(parser, found, word));
	}
	if (optind < argc && arguments->command && arguments->command->launches)
		arguments->launch = argv + optind;
	for (int i = optind; i < argc && !arguments->launch; i++)
		TRY(take_operand(arguments, argv[i]));
	return NULL;
}

static struct error *check_against_command(const struct parser *parser)
{
	const struct arguments *arguments = parser->arguments;
	const struct command *command = arguments->command;
	for (size_t i = 0; i < option_row_count; i++) {
		const struct option_row *row = &option_rows[i];
		if (parser->given[i] && !command_takes(command, row))
			return error_usage("%s does not take --%s", command->name, row->name);
		if (!parser->given[i] && list_has(command->required, row->name))
			return error_usage("%s needs --%s %s", command->name, row->name, row->value_name);
	}
	if (arguments->operands.count < command->least_operands)
		return error_usage("%s needs %u argument%s", command->name, command->least_operands,
				   text_plural(command->least_operands));
	if (arguments->operands.count > command->most_operands)
		return error_usage("'%s' is one argument too many",
				   arguments_operand(arguments, command->most_operands));
	if (arguments->json && arguments->csv)
		return error_usage("--json and --csv exclude each other");
	return NULL;
}

struct error *arguments_parse(struct arguments *arguments, int argc, char **argv)
{
	static const char *const modes[] = {
		[CAPTURE_AUTO] = "auto",
		[CAPTURE_COPY] = "copy",
		[CAPTURE_STREAM] = "stream",
	};
	*arguments = (struct arguments){ .top = DEFAULT_TOP };
	struct parser parser;
	parser_init(&parser, arguments);
	TRY(read_words(&parser, argc, argv));
	if (!arguments->command || arguments->help || arguments->version)
		return NULL;
	TRY(check_against_command(&parser));
	unsigned mode = CAPTURE_AUTO;
	TRY(arguments_choose("--mode", arguments->mode, modes, ARRAY_LENGTH(modes), &mode));
	arguments->capture.mode = mode;
	return NULL;
}

void arguments_deinit(struct arguments *arguments)
{
	text_vec_deinit(&arguments->operands);
}
