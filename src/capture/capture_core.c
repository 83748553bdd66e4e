#include "capture/capture.h"
#include "clr/heap_reader.h"

#define NEW_CORE_HINT                                                                                            \
	"Write a core with the heap in it: `heapwhy dump collect --type Heap`, `createdump --withheap PID`, or " \
	"DOTNET_DbgMiniDumpType=2."
#define MOST_LISTED 3

static void warn_of_files(struct snapshot *snapshot, const struct text_vec *paths, const char *problem)
{
	AUTO(buffer_deinit) struct buffer listing = { 0 };
	for (size_t i = 0; i < paths->count && i < MOST_LISTED; i++)
		buffer_printf(&listing, "%s%s", i ? ", " : "", paths->items[i]);
	if (paths->count > MOST_LISTED)
		buffer_printf(&listing, " and %zu more", paths->count - MOST_LISTED);
	if (paths->count)
		snapshot_warn(snapshot, "%s; give --sysroot a copy of the target's own: %s", problem,
			      buffer_text(&listing));
}

static struct error *check_heap_is_there(const struct core_file *core, const struct runtime_state *state)
{
	uint64_t present = 0;
	VEC_FOR_EACH (segment, &state->segments)
		present += image_own_size(&core->image, segment->start, segment->end - segment->start);
	uint64_t whole = runtime_state_heap_bytes(state);
	if (present == whole)
		return NULL;
	int percent = (int)(100.0 * (double)present / (double)whole);
	if (!percent)
		return error_not_found("the core does not hold the managed heap");
	return error_not_found("the core holds only %d%% of the managed heap", percent);
}

static struct error *read_core(struct core_file *core, const struct capture_options *options, struct block_sink *sink,
			       struct snapshot *snapshot)
{
	struct image *image = &core->image;
	struct runtime runtime;
	if (!runtime_identify(&core->mappings, &image->memory, &runtime))
		return error_hint(
			error_unsupported("it is not the core of a .NET process: libcoreclr.so was not loaded"),
			"If it is of a single-file app, give --sysroot a folder with that program at its path.");
	TRY(heap_check_runtime(&runtime));
	snapshot->process.runtime = string_pool_add(&snapshot->strings, runtime.version);
	const struct dac_search search = { &runtime, &core->mappings, core->files, options->dac };
	AUTO(drop_dac) struct dac *dac = NULL;
	TRY(dac_create(&search, &image->memory, &dac));
	if (!*runtime.build)
		snapshot_warn(snapshot,
			      "the core does not show which build the runtime is, so the DAC could be another's");

	struct dac_gc_state gc;
	AUTO(runtime_state_deinit) struct runtime_state state = { .threads_only = options->threads_only };
	TRY(runtime_read_gc_state(dac, &gc));
	if (!gc.walkable)
		snapshot_warn(snapshot,
			      "the core was written while a GC was moving objects, so none of its figures can be "
			      "trusted; write another");
	TRY(runtime_state_read_layout(&state, dac));
	TRY(check_heap_is_there(core, &state));
	for (enum state_part part = 0; part < STATE_PART_COUNT; part++)
		TRY(runtime_state_read_part(&state, part, dac, &image->memory));
	const struct heap_input input = { &runtime, &state, dac, image, core->files, options->symbols, NULL };
	return heap_read(&input, sink, snapshot);
}

struct error *capture_core(struct core_file *core, const char *name, const struct capture_options *options,
			   struct block_sink *sink, struct snapshot **ret)
{
	AUTO(drop_snapshot) struct snapshot *snapshot = snapshot_create();
	snapshot->process.pid = core->pid;
	snapshot->process.name = string_pool_add(&snapshot->strings, core->command);
	snapshot->taken_at = core->written_at;
	snapshot->mode = SNAPSHOT_CORE;
	TRY(error_hint(error_wrap(read_core(core, options, sink, snapshot), "reading %s", name), NEW_CORE_HINT));
	warn_of_files(snapshot, &core->missing,
		      "names or roots may be missing, since files of the target are absent or different");
	warn_of_files(snapshot, &core->unchecked,
		      "names may be wrong, since they come from files that are newer than the core");
	*ret = TAKE(snapshot);
	return NULL;
}
