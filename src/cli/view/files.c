#include "cli/view/files.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/file_name.h"
#include "cli/activity_input.h"
#include "cli/view/live.h"
#include "process/mappings.h"
#include "source/plain_file.h"
#include "source/trace_source.h"

#define DIGITS "0123456789"

/** Opens the file of a SOURCE, and tells whether that was FILE:N. */
static int open_file_of(const char *argument, bool *is_snapshot)
{
	int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, fd = open(argument, flags);
	const char *colon = strrchr(argument, ':');
	*is_snapshot = fd < 0 && colon;
	AUTO(drop_memory) char *file = *is_snapshot ? xstrndup(argument, (size_t)(colon - argument)) : NULL;
	return file ? open(file, flags) : fd;
}

struct error *view_files_add(struct view_files *files, const char *argument)
{
	// Routes take it as a word of a command line.
	if (strcmp(argument, PLAIN_FILE_STANDARD_INPUT) == 0)
		argument = "/dev/stdin";
	AUTO(drop_source) struct source *source = NULL;
	TRY(source_open(argument, &files->capture, &source));
	if (source_is_live(source))
		return error_hint(error_unsupported("%s is a running process, not a file", argument),
				  "Record it with `heapwhy attach %s`.", source_argument(source));
	text_vec_push(&files->arguments, argument);
	return NULL;
}

void view_files_deinit(struct view_files *files)
{
	text_vec_deinit(&files->arguments);
}

struct error *view_files_resolve(const struct view_files *files, const char *reference, char **ret)
{
	const char *rest = reference + strspn(reference, DIGITS);
	unsigned long place = rest == reference ? 0 : strtoul(reference, NULL, 10);
	bool is_well_formed = !*rest || (*rest == ':' && rest[1] && !rest[1 + strspn(rest + 1, DIGITS)]);
	if (!place || place > files->arguments.count || !is_well_formed)
		return error_hint(error_usage("there is no source '%s'", reference),
				  "Give the place of a file, from 1 to %zu, and :N for one of its snapshots.",
				  files->arguments.count);
	const char *argument = files->arguments.items[place - 1];
	*ret = xasprintf("%s%s%s", *argument == '-' ? "./" : "", argument, rest);
	return NULL;
}

void view_append_version(struct buffer *version, const char *argument)
{
	bool is_snapshot = false;
	AUTO(drop_fd) int fd = open_file_of(argument, &is_snapshot);
	struct statx status = { 0 };
	statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status);
	buffer_printf(version, "%llx.%llx.%x", status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
	// A recorder only appends, which changes no snapshot that is there.
	// The end of its writing is news too, though no byte changes.
	bool is_growing = file_is_being_written(fd);
	if (!is_snapshot || !is_growing)
		buffer_printf(version, ".%llx.%llx.%x.%d", status.stx_size, status.stx_mtime.tv_sec,
			      status.stx_mtime.tv_nsec, is_growing);
	buffer_append_u8(version, ' ');
}

static json_t *json_seconds(int64_t time)
{
	return time ? json_nanoseconds(time) : json_null();
}

static void describe_process(json_t *file, const struct process_identity *process)
{
	json_object_set_new(file, "process", json_text(process->name));
	json_object_set_new(file, "pid", json_integer(process->pid));
	json_object_set_new(file, "runtime", json_text(process->runtime));
}

static void list_snapshots(struct source *source, size_t place, const struct activity *activity, json_t *file,
			   struct answer *answer)
{
	bool is_numbered = source_recording(source) && !source_names_snapshot(source);
	for (size_t i = 0; i < source_snapshot_count(source); i++) {
		AUTO(drop_snapshot) struct snapshot *facts = NULL;
		AUTO(drop_error)
		struct error *error = source_recording(source) ? source_load_facts(source, i, &facts) : NULL;
		if (error) {
			answer_warn(answer, "%s", error->message);
			continue;
		}
		json_t *id = is_numbered ? json_sprintf("%zu:%zu", place, i + 1) : json_sprintf("%zu", place);
		json_t *snapshot = json_pack("{so sI}", "id", id, "number", (json_int_t)i + 1);
		json_array_append_new(json_object_get(file, "snapshots"), snapshot);
		if (!facts)
			continue;
		json_object_set_new(snapshot, "taken_at", json_seconds(facts->taken_at));
		json_object_set_new(snapshot, "seconds",
				    json_seconds(activity ? activity_time_of(activity, facts) : 0));
		json_object_set_new(snapshot, "objects", json_integer(facts->object_count));
		json_object_set_new(snapshot, "bytes", json_integer(facts->object_bytes));
		if (!activity)
			describe_process(file, &facts->process);
	}
}

static struct error *describe_contents(struct source *source, size_t place, json_t *file, struct answer *answer)
{
	const char *kind = source_recording(source) ? "recording" : source_is_core(source) ? "core" : "gcdump";
	json_object_set_new(file, "kind", json_text(source_is_trace(source) ? "trace" : kind));
	AUTO(drop_activity) struct activity *activity = NULL;
	bool has_ticks = source_has_activity(source) || source_is_trace(source);
	AUTO(drop_error) struct error *error = has_ticks ? activity_load_details(source, &activity) : NULL;
	json_object_set_new(file, "has_timeline", json_boolean(activity && !source_names_snapshot(source)));
	json_t *kinds = json_object_get(file, "stack_kinds");
	if (source_is_trace(source) && !source_traces_only_allocations(source))
		json_array_append_new(kinds, json_text("cpu"));
	for (enum account account = 0; activity && account < ACCOUNT_COUNT; account++)
		if (activity->accounts[account].recorded)
			json_array_append_new(kinds, json_text(account_name(account)));
	if (activity)
		describe_process(file, &activity->process);
	if (!source_is_trace(source) || source_may_trace_heap(source))
		list_snapshots(source, place, activity, file, answer);
	return TAKE(error);
}

static json_t *describe_file(const struct view_files *files, size_t place, struct answer *answer)
{
	const char *argument = files->arguments.items[place - 1];
	// First, so that the file has whatever this tells of.
	json_t *live = files->live && place == files->arguments.count ? live_describe(files->live) : NULL;
	AUTO(buffer_deinit) struct buffer version = { 0 };
	view_append_version(&version, argument);
	AUTO(drop_fd) int fd = open_file_of(argument, &(bool){ false });
	if (live)
		json_object_set_new(live, "is_recording", json_boolean(file_is_being_written(fd)));
	bool is_growing = live ? json_is_null(json_object_get(live, "ending")) : file_is_being_written(fd);
	const char *name = place == files->arguments.count ? files->last_name : NULL;
	json_t *file = json_pack("{so so ss sb s[] s[] so*}", "id", json_sprintf("%zu", place), "name",
				 json_text(name ?: path_file_name(argument)), "version", buffer_text(&version),
				 "is_growing", is_growing, "snapshots", "stack_kinds", "live", live);
	AUTO(drop_source) struct source *source = NULL;
	AUTO(drop_error) struct error *error = source_open(argument, &files->capture, &source);
	error = error ?: describe_contents(source, place, file, answer);
	if (error)
		answer_warn(answer, "%s", error->message);
	return file;
}

void view_files_describe(const struct view_files *files, struct answer *answer)
{
	json_t *list = json_array();
	for (size_t place = 1; place <= files->arguments.count; place++)
		json_array_append_new(list, describe_file(files, place, answer));
	answer_set(answer, "sources", list);
}
