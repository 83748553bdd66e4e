#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "cli/output.h"
#include "cli/terminal.h"
#include "cli/watch.h"
#include "query/fate_text.h"

#define DEFAULT_MAX_SIZE GIB
#define DEFAULT_MAX_SIZE_IN_MEMORY (32 * MIB)
#define DEFAULT_RECORDERS_FOR_ALL 32
#define MOST_RECORDERS 1000
#define LEAST_INTERVAL (100 * MILLISECOND)
#define LONGEST_INTERVAL (600 * SECOND)
#define LONGEST_TOKEN 4096

struct watch_options {
	struct record_options record; // first, for record_plan_init()
	const char *listen, *token_file;
	int64_t interval;
	uint64_t recorders;
	bool record_all;
};

static const struct watch_options defaults = { .interval = 10 * SECOND, .recorders = 2 };

static struct error *print_summary(const struct watch *watch, const struct arguments *arguments)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	json_t *list = json_array();
	const struct watch_result *best = NULL;
	VEC_FOR_EACH (result, &watch->results) {
		const struct fate *fate = &result->fate;
		AUTO(drop_memory) char *phrase = fate_describe(fate);
		answer_line(&answer, STYLE_PLAIN, "%s: %s (pid %d) %s.", result->path, result->name, result->pid,
			    phrase);
		bool has_code = fate->kind && fate->exit_code >= 0;
		json_array_append_new(list, json_pack("{so so si so so}", "file", json_text(result->path), "name",
						      json_text(result->name), "pid", result->pid, "exit_code",
						      has_code ? json_integer(fate->exit_code) : json_null(),
						      "out_of_memory", json_out_of_memory(fate)));
		if (!best || fate_is_out_of_memory(fate) >= fate_is_out_of_memory(&best->fate))
			best = result;
	}
	answer_set(&answer, "recordings", list);
	VEC_FOR_EACH (failure, &watch->failures.strings)
		answer_warn(&answer, "%s", *failure);
	AUTO(drop_memory) char *next = best ? text_command("why", best->path, NULL) : NULL;
	if (next)
		answer_suggest(&answer, next);
	else if (watch->is_fleet && watch->followed_count)
		answer_line(&answer, STYLE_PLAIN, "Followed %zu process%s, and recorded none.", watch->followed_count,
			    watch->followed_count == 1 ? "" : "es");
	else
		answer_line(&answer, STYLE_PLAIN, "Nothing was recorded. `heapwhy ps` lists the .NET processes.");
	return command_report(&(struct arguments){ .json = arguments->json }, &answer);
}

static struct error *check_options(const struct arguments *arguments, bool is_fleet)
{
	const struct watch_options *own = arguments->own;
	if (arguments->output && own->record.folder)
		return error_usage("-o and --dir exclude each other");
	if (arguments->output && arguments->operands.count > 1)
		return error_hint(error_usage("-o is for one target"), "Name a folder with --dir.");
	if (!is_fleet && (own->record_all || arguments_given(arguments, "recorders")))
		return error_hint(error_usage("--record-all and --recorders are for a watch of all processes"),
				  "Leave them out, or TARGET and -o: a target always has a recorder.");
	if (own->record_all && arguments_given(arguments, "recorders") && !own->recorders)
		return error_usage("--record-all needs more than 0 --recorders");
	if (own->recorders > MOST_RECORDERS)
		return error_usage("--recorders can be %d at most", MOST_RECORDERS);
	if (own->token_file && !own->listen)
		return error_usage("--token-file is for --listen");
	if (!is_fleet && !own->listen && arguments_given(arguments, "interval"))
		return error_hint(error_usage("--interval is for --listen, or for a watch of all processes"),
				  "Leave it out: a recorder reads each second.");
	if (own->interval < LEAST_INTERVAL || own->interval > LONGEST_INTERVAL)
		return error_usage("--interval must be from 100ms to 10m");
	return NULL;
}

static struct error *read_token(const char *path, char **ret)
{
	AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[LONGEST_TOKEN + sizeof("\r\n") + 1] = "";
	ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	if (size < 0)
		return error_hint(error_os(errno, "reading %s", path), "Name a readable file with --token-file.");
	size_t length = 0;
	while (isgraph((unsigned char)text[length]))
		length++;
	if (!length || length > LONGEST_TOKEN || length + strspn(text + length, " \t\r\n") != (size_t)size)
		return error_hint(error_corrupt("%s does not hold a token", path),
				  "Write one word of at most %d ASCII characters to it.", LONGEST_TOKEN);
	*ret = xstrndup(text, length);
	return NULL;
}

static struct error *prepare_store(struct watch *watch, const struct arguments *arguments)
{
	const struct record_options *own = arguments->own;
	watch->store = (struct watch_store){ .folder = arguments->output ? NULL : own->folder ?: ".",
					     .file = arguments->output,
					     .is_of_fleet = watch->is_fleet };
	TRY(watch_store_prepare(&watch->store));
	watch->store.max_size = own->max_size
					?: watch->store.is_in_memory ? DEFAULT_MAX_SIZE_IN_MEMORY
								     : DEFAULT_MAX_SIZE;
	watch->plan.max_size = watch_store_file_size(&watch->store) / MAX(watch->most_recorders, 1);
	return NULL;
}

static struct error *run(const struct arguments *arguments)
{
	const struct watch_options *own = arguments->own;
	bool is_fleet = !arguments->operands.count && !arguments->output;
	TRY(check_options(arguments, is_fleet));
	AUTO(drop_memory) char *token = NULL;
	AUTO(listener_deinit) struct listener listener = { .socket = -1 };
	AUTO(watch_deinit)
	struct watch watch = { .with_keys = !own->record.no_keys,
			       .interval = own->interval,
			       .is_fleet = is_fleet,
			       .records_all = own->record_all,
			       .meters = WATCH_METERS_NONE };
	if (is_fleet)
		watch.most_recorders = own->record_all && !arguments_given(arguments, "recorders")
					       ? DEFAULT_RECORDERS_FOR_ALL
					       : own->recorders;
	TRY(record_plan_init(&watch.plan, arguments));
	watch.plan.recorder.capture.is_unattended = true;
	if (own->token_file)
		TRY(read_token(own->token_file, &token));
	if (own->listen) {
		TRY(listener_init(&listener, own->listen));
		watch.listener = &listener;
		watch.token = token;
	}
	TRY(prepare_store(&watch, arguments));
	if (own->listen && !listener.is_loopback && !token)
		terminal_warn("whoever reaches this address can read the names of programs, types and methods; "
			      "--token-file keeps others out");
	for (size_t i = 0; i < MAX(arguments->operands.count, 1) && !is_fleet; i++)
		watch_add(&watch, arguments_operand(arguments, i));
	TRY(watch_run(&watch));
	return print_summary(&watch, arguments);
}

#define WATCH_OPTION(name, value_name, kind, member, help)                              \
	{                                                                               \
		name, value_name, kind, offsetof(struct watch_options, member), help, 0 \
	}

static const struct option_row rows[] = {
	RECORD_OPTION("dir", "DIR", OPTION_TEXT, folder, "keep the recordings here, and not in the current folder"),
	WATCH_OPTION("listen", "ADDR", OPTION_TEXT, listen, "serve Prometheus metrics and pprof profiles there"),
	WATCH_OPTION("token-file", "FILE", OPTION_TEXT, token_file, "answer only scrapers that send this bearer token"),
	WATCH_OPTION("interval", "D", OPTION_DURATION, interval, "read each process this often (default 10s)"),
	WATCH_OPTION("recorders", "N", OPTION_COUNT, recorders, "with no target: record so many at once (default 2)"),
	WATCH_OPTION("record-all", NULL, OPTION_FLAG, record_all, "with no target: record those that do not grow too"),
	RECORD_ROWS,
};

const struct command watch_command = {
	.name = "watch",
	.usage = "[TARGET...] [--listen ADDR] [--dir DIR] [OPTIONS]",
	.summary = "Keep recording through restarts, and leave an answer behind an OOM kill",
	.details = "It waits for a target that is not there. All that it keeps of one target stays within --max-size\n"
		   "(default 1G), and the recording of a process that ran out of memory is the last to go.\n"
		   "With no target, it follows every .NET process, and records those that grow or are alone.\n"
		   "It takes no snapshot unless told to. For the field that leaked, give --snapshot-at 85%.\n"
		   "Key s or SIGUSR1 takes one of each target. Key q, SIGINT or SIGTERM ends the watch.\n",
	.options = OPTIONS_ANSWER OPTIONS_CAPTURE,
	.most_operands = UINT_MAX,
	.via = { .keys = VIA_RECORD_KEYS },
	.run = run,
	OWN_OPTIONS(rows, defaults),
};
