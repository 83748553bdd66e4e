#include "capture/brink.h"
#include "capture/capture.h"
#include "capture/capture_memory.h"
#include "capture/dump_capture.h"
#include "capture/events_heap.h"
#include "capture/freeze.h"
#include "capture/recorder/consent.h"
#include "clr/heap_reader.h"
#include "process/container.h"

#define MOST_TAKES 5

static void describe(const struct freeze *freeze, const struct runtime *runtime, struct snapshot *snapshot)
{
	const struct process *process = freeze->process;
	snapshot->process = (struct process_identity){ (uint32_t)process->pid, process->started_at,
						       string_pool_add(&snapshot->strings, process->name),
						       string_pool_add(&snapshot->strings, runtime->version) };
	snapshot->taken_at = freeze->taken_at;
	snapshot->pause = freeze->longest_stop;
	snapshot->total_pause = freeze->total_stop;
	snapshot->stop_count = freeze->stop_count;
	snapshot->mode = freeze->copy.mode;
	snapshot->resident_bytes = process_resident_bytes(process);
	snapshot->limit_bytes = cgroup_facts_of(process).memory_limit;
	if (freeze->threads_off_stack)
		snapshot_warn(
			snapshot,
			"%zu threads were handling a signal, so objects that only their locals hold may look dead",
			freeze->threads_off_stack);
}

static struct error *take(struct process *process, const struct capture_options *options, struct block_sink *sink,
			  struct snapshot **ret)
{
	AUTO(live_memory_deinit) struct live_memory memory = LIVE_MEMORY_NONE;
	struct runtime runtime;
	TRY(process_refresh_mappings(process));
	TRY(live_memory_init(&memory, process));
	if (!runtime_identify(&process->mappings, &memory.memory, &runtime))
		return error_hint(error_not_found("process %d no longer runs .NET", process->pid),
				  "Run `heapwhy ps` to see the .NET processes.");
	TRY(heap_check_runtime(&runtime));
	TRY(brink_check_start());
	AUTO(brink_deinit) struct brink brink;
	brink_init(&brink, process, options->output_is_memory);
	// The bundle of a newer program at the same path would give wrong lines.
	const struct mapping *program = mappings_find_program(&process->mappings);
	const struct target_files files = { process->root,
					    .program = program && !program->deleted ? program->path : NULL };
	const struct dac_search search = { &runtime, &process->mappings, files, options->dac };
	AUTO(drop_dac) struct dac *dac = NULL;
	TRY(dac_create(&search, &memory.memory, &dac));

	// Dangling references show a moment that only looked good, such as the start of a GC on another heap.
	AUTO(freeze_deinit) struct freeze freeze = { process, &memory, dac, options, .copy = HEAP_COPY_NONE };
	freeze.state.threads_only = options->threads_only;
	const struct heap_input input = { &runtime, &freeze.state,    dac,          &freeze.image,
					  files,    options->symbols, options->tags };
	bool wants_memory = sink->parts & PART_MEMORY && !options->threads_only;
	for (unsigned takes = 1;; takes++) {
		AUTO(drop_snapshot) struct snapshot *snapshot = snapshot_create();
		// Before the copy of the heap, which the container is charged for if we run inside it.
		if (wants_memory)
			snapshot->memory.container = container_memory_of(process, &snapshot->strings);
		TRY(freeze_take(&freeze));
		describe(&freeze, &runtime, snapshot);
		if (wants_memory)
			capture_memory(&freeze, snapshot);
		TRY(heap_read(&input, sink, snapshot));
		if (!snapshot->dangling_references || takes == MOST_TAKES) {
			*ret = TAKE(snapshot);
			return NULL;
		}
		TRY(brink_check_start());
	}
}

/** Beforehand, so that no agent is loaded and no core is written for nothing. */
static struct error *check_readable(const struct process *process, const struct capture_options *options)
{
	if (!options->threads_only || options->mode == CAPTURE_DUMP)
		TRY(heap_check_pointer_size());
	struct runtime runtime;
	if (!runtime_identify_by_files(process, &runtime) || runtime.form == RUNTIME_LIBRARY)
		return NULL;
	const struct dac_search search = { &runtime, &process->mappings, { .root = process->root }, options->dac };
	return dac_files_check(&search);
}

struct error *capture_live(struct process *process, const struct capture_options *options, struct block_sink *sink,
			   struct snapshot **ret)
{
	if (options->mode == CAPTURE_EVENTS)
		return capture_events(process, options, sink, ret);
	struct error *obstacle = check_readable(process, options);
	if (obstacle)
		return capture_events_instead(obstacle, process, options, sink, ret);
	if (options->mode == CAPTURE_DUMP)
		return capture_dump(process, options, sink, ret);
	if (!options->no_agent)
		consent_obtain(process);
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	AUTO(drop_error) struct error *error = take(process, options, sink, &snapshot);
	// Types and names are read from the running process, so its exit spoils even what seemed to work.
	if (process_has_exited(process))
		return process_error(process, 0, "reading");
	*ret = TAKE(snapshot);
	error = capture_dump_instead(TAKE(error), process, options, sink, ret);
	return error_hint(TAKE(error), "Try again. A process that is starting or ending cannot be read.");
}
