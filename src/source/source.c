#include "source/source.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/big_array.h"
#include "base/parallel.h"
#include "base/short_text.h"
#include "capture/capture.h"
#include "capture/targets.h"
#include "formats/gcdump_file.h"
#include "formats/gcdump_heap.h"
#include "formats/heap_walk.h"
#include "formats/recording.h"
#include "model/graph_builder.h"
#include "model/redaction.h"
#include "process/file_root.h"
#include "source/cached_snapshot.h"
#include "source/foreign_file.h"
#include "source/plain_file.h"

#define KINDS_HINT                                                                                                \
	"A SOURCE is a pid, a process name, a container id, a .heapwhy recording, an ELF core, a .nettrace or a " \
	".gcdump."

struct source {
	char *argument;
	char *file; // without any ":N"
	struct capture_options options;
	// One of these:
	struct process *process;
	struct core_file *core;
	struct recording *recording;
	int trace;     // a .nettrace, or -1
	int gcdump;    // or -1
	size_t chosen; // N of FILE:N, or 0
};

static uint64_t measure_room(void)
{
	return cgroup_room(CGROUP_OF_SELF).bytes;
}

void source_fit_to_machine(void)
{
	big_array_set_budget(measure_room);
	parallel_limit_workers(cgroup_cpus(CGROUP_OF_SELF));
	// Should memory run out all the same, the kernel is to kill us and not the target.
	AUTO(drop_fd) int preference = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	error_discard(file_write_all(preference, "1000", strlen("1000"), "oom_score_adj"));
}

static bool is_digits(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

/** A name without a slash can also be a process's, and so a folder or program of that name does not count. */
static bool means_file(const char *name)
{
	struct stat status;
	if (strcmp(name, PLAIN_FILE_STANDARD_INPUT) == 0)
		return true;
	if (stat(name, &status) < 0)
		return strchr(name, '/') || errno != ENOENT;
	if (strchr(name, '/'))
		return true;
	AUTO(drop_memory) char *process = xasprintf("/proc/%s", name);
	if (is_digits(name) && access(process, F_OK) == 0)
		return false;
	AUTO(drop_fd) int fd = S_ISREG(status.st_mode) ? open(name, O_RDONLY | O_CLOEXEC) : -1;
	return !S_ISDIR(status.st_mode) && !core_file_is_program(fd);
}

/** Sets `file` and `chosen`, if the argument means a file. */
static struct error *parse_file_argument(struct source *source, const char *argument)
{
	const char *colon = strrchr(argument, ':');
	if (colon && is_digits(colon + 1) && access(argument, F_OK) != 0) {
		AUTO(drop_memory) char *file = xstrndup(argument, (size_t)(colon - argument));
		if (!means_file(file))
			return NULL;
		source->chosen = strtoul(colon + 1, NULL, 10);
		if (!source->chosen)
			return error_hint(error_usage("%s: snapshots are counted from 1", argument), "Try %s:1.", file);
		source->file = TAKE(file);
	} else if (means_file(argument)) {
		source->file = xstrdup(argument);
	}
	return NULL;
}

static struct error *open_file(struct source *source)
{
	const char *name = source->file;
	AUTO(drop_fd) int fd = -1;
	int64_t modified_at = 0;
	TRY(plain_file_open(name, &fd, &modified_at));
	if (core_file_recognise(fd))
		return core_file_open(fd, name, modified_at, source->options.sysroot, &source->core);
	if (recording_recognise(fd) && !foreign_file_is_tar(fd))
		return recording_open(fd, name, &source->recording);
	if (nettrace_recognise(fd))
		source->trace = take_fd(&fd);
	else if (gcdump_recognise(fd))
		source->gcdump = take_fd(&fd);
	else
		return foreign_file_error(fd, name);
	return NULL;
}

static size_t stored_count(const struct source *source)
{
	return source->recording ? recording_snapshot_count(source->recording) : 1;
}

static size_t stored_index(const struct source *source, size_t index)
{
	return source->chosen ? source->chosen - 1 : MIN(index, stored_count(source) - 1);
}

struct error *source_open(const char *argument, const struct capture_options *options, struct source **ret)
{
	AUTO(drop_source) struct source *source = xcalloc(1, sizeof(*source));
	source->options = *options;
	source->trace = source->gcdump = -1;
	if (argument)
		TRY(parse_file_argument(source, argument));
	if (argument && source->file) {
		TRY(error_hint(open_file(source), KINDS_HINT));
		source->argument = xstrdup(argument);
	} else if (options->files_only) {
		return error_hint(error_not_found("the file %s is no longer there", argument),
				  "Put it back, or start again with its new name.");
	} else {
		TRY(target_find(argument, &source->process));
		source->argument = xasprintf("%d", source->process->pid);
	}
	size_t count = stored_count(source);
	if (count && source->chosen > count)
		return error_hint(error_not_found("%s has %zu snapshot%s, not %zu", source->file, count,
						  text_plural(count), source->chosen),
				  "Leave out the number for the last one.");
	*ret = TAKE(source);
	return NULL;
}

void source_destroy(struct source *source)
{
	if (!source)
		return;
	process_destroy(source->process);
	core_file_destroy(source->core);
	recording_destroy(source->recording);
	drop_fd(&source->trace);
	drop_fd(&source->gcdump);
	free(source->argument);
	free(source->file);
	free(source);
}

const char *source_argument(const struct source *source)
{
	return source->argument;
}

bool source_is_live(const struct source *source)
{
	return source->process;
}

bool source_is_file_at(const struct source *source, const char *path)
{
	struct stat own;
	struct stat other;
	const char *file =
		source->file && strcmp(source->file, PLAIN_FILE_STANDARD_INPUT) == 0 ? "/dev/stdin" : source->file;
	return file && stat(file, &own) == 0 && stat(path, &other) == 0 && own.st_dev == other.st_dev &&
	       own.st_ino == other.st_ino;
}

size_t source_snapshot_count(const struct source *source)
{
	return source->chosen ? 1 : stored_count(source);
}

static int open_under_sysroot(void *context, const char *path)
{
	const struct source *source = context;
	AUTO(drop_fd) int root = open(source->options.sysroot ?: "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return root < 0 ? -1 : file_root_open(root, path);
}

static struct error *send_heap_walk(struct source *source, struct block_sink *sink, struct snapshot **ret)
{
	const struct heap_walk_input input = {
		.fd = source->trace, .name = source->file, .open = open_under_sysroot, .context = source
	};
	return heap_walk_send(&input, sink, ret);
}

struct error *source_send(struct source *source, size_t index, struct block_sink *sink, struct snapshot **ret)
{
	AUTO(redaction_deinit) struct redaction redaction = redaction_make(sink);
	if (source->options.redact)
		sink = &redaction.sink;
	if (source->process)
		return capture_live(source->process, &source->options, sink, ret);
	if (source->core)
		return capture_core(source->core, source->file, &source->options, sink, ret);
	if (source->gcdump >= 0)
		return gcdump_send_file(source->gcdump, source->file, sink, ret);
	if (source_is_trace(source))
		return send_heap_walk(source, sink, ret);
	return recording_send(source->recording, stored_index(source, index), sink, ret);
}

struct error *source_load(struct source *source, size_t index, unsigned parts, struct snapshot **ret)
{
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(parts);
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	TRY(source_send(source, index, &builder.sink, &snapshot));
	TRY(error_hint(error_wrap(graph_builder_finish(&builder), "reading %s", source->argument),
		       "Take another snapshot."));
	*ret = TAKE(snapshot);
	return NULL;
}

struct error *source_load_for_questions(struct source *source, unsigned parts, struct snapshot **ret)
{
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	if (source->recording && !source->options.redact)
		TRY(cached_snapshot_load(source->recording, stored_index(source, SOURCE_LAST), parts, &snapshot));
	if (!snapshot)
		return source_load(source, SOURCE_LAST, parts, ret);
	*ret = TAKE(snapshot);
	return NULL;
}

bool source_names_snapshot(const struct source *source)
{
	return source->chosen;
}

struct error *source_load_facts(struct source *source, size_t index, struct snapshot **ret)
{
	return recording_load_facts(source->recording, stored_index(source, index), ret);
}

const struct recording *source_recording(const struct source *source)
{
	return source->recording;
}

bool source_is_trace(const struct source *source)
{
	return source->trace >= 0;
}

bool source_is_core(const struct source *source)
{
	return source->core;
}

struct capture_options *source_options(struct source *source)
{
	return &source->options;
}

static struct error *no_events(const struct source *source)
{
	if (source->process)
		return error_hint(error_unsupported("%s is a running process, not a trace of events", source->argument),
				  "Record one with `heapwhy trace collect -p %s`.", source->argument);
	const char *held = source->core ? "the memory of a process" : "heap snapshots";
	return error_hint(error_unsupported("%s holds %s, and no events", source->file,
					    source->recording && recording_has_activity(source->recording)
						    ? "a recording of memory"
						    : held),
			  "`heapwhy trace collect` records a .nettrace from a running process.");
}

struct error *source_read_trace(struct source *source, const struct nettrace_sink *sink,
				struct nettrace_summary *summary)
{
	if (!source_is_trace(source))
		return no_events(source);
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create(source->file, sink);
	TRY(nettrace_read_file(trace, source->trace));
	*summary = *nettrace_summary(trace);
	return NULL;
}
