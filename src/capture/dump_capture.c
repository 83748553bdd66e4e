#include "capture/dump_capture.h"

#include "capture/diagnostics.h"
#include "capture/dump_file.h"
#include "process/cgroup.h"

/** Passes the blocks of a core on as those of the live process. A recording stores its identity before any block. */
struct relabelling {
	struct block_sink sink;
	const struct process *process;
};

static struct error *relabel(struct block_sink *sink, struct snapshot *snapshot, const struct graph_extent *extent)
{
	const struct process *process = CONTAINER_OF(sink, struct relabelling, sink)->process;
	snapshot->process.pid = (uint32_t)process->pid;
	snapshot->process.started_at = process->started_at;
	snapshot->process.name = string_pool_add(&snapshot->strings, process->name);
	return sink->next->begin(sink->next, snapshot, extent);
}

static struct error *write_core(const struct process *process, struct core_file **ret, int64_t *pause)
{
	AUTO(drop_ipc) struct ipc *ipc = NULL;
	AUTO(dump_file_deinit) struct dump_file file = DUMP_FILE_NONE;
	enum ipc_dump_type type = dump_type_with_heap(process);
	TRY(diagnostics_open(process, &ipc));
	TRY(dump_file_init(&file, process, NULL, type));
	int64_t taken_at = clock_wall();
	TRY(dump_file_fill(&file, ipc, type, 0));
	*pause = file.pause;
	AUTO(drop_memory) char *root = xasprintf("/proc/self/fd/%d", process->root);
	TRY(core_file_open(file.fd, "the core", taken_at, root, ret));
	(*ret)->files.also_own_root = false;
	return NULL;
}

struct error *capture_dump(struct process *process, const struct capture_options *options, struct block_sink *sink,
			   struct snapshot **ret)
{
	if (options->max_pause)
		return error_hint(error_usage("a core takes as long as it takes, so --max-pause cannot be kept"),
				  "Leave out --max-pause, or --mode dump.");
	AUTO(drop_core_file) struct core_file *core = NULL;
	int64_t pause = 0;
	TRY(write_core(process, &core, &pause));
	struct relabelling relabelling = { block_sink_in_front_of(sink), process };
	relabelling.sink.begin = relabel;
	TRY(capture_core(core, "the core", options, &relabelling.sink, ret));
	struct snapshot *snapshot = *ret;
	snapshot->mode = SNAPSHOT_DUMP;
	snapshot->pause = snapshot->total_pause = pause;
	snapshot->stop_count = 1;
	snapshot->resident_bytes = process_resident_bytes(process);
	snapshot->limit_bytes = cgroup_facts_of(process).memory_limit;
	return NULL;
}

/** A file that cannot be opened gives the same codes. */
static bool is_denied_ptrace(const struct error *error)
{
	return error_is_denial(error) && strstr(error->message, "needs ptrace");
}

struct error *capture_dump_instead(struct error *error, struct process *process, const struct capture_options *options,
				   struct block_sink *sink, struct snapshot **ret)
{
	static pid_t dumped[2]; // a command has two sources at most
	if (options->mode != CAPTURE_AUTO || !is_denied_ptrace(error))
		return error;
	if (options->max_pause)
		return error_add_to_hint(error, "Without --max-pause, heapwhy would have the runtime write a core.");
	if (dumped[0] == process->pid || dumped[1] == process->pid)
		return error_add_to_hint(error, "A core stood in once; --mode dump takes one for every snapshot.");
	dumped[dumped[0] != 0] = process->pid;
	AUTO(drop_error) struct error *failure = capture_dump(process, options, sink, ret);
	if (failure) {
		AUTO(drop_memory) char *reason = xasprintf("A core could not stand in: %s.", failure->message);
		return error_add_to_hint(error, reason);
	}
	error_destroy(error);
	snapshot_warn(
		*ret,
		"ptrace was denied, so the runtime wrote a core instead; the process stood still for up to %.1f s",
		(double)(*ret)->pause / SECOND);
	return NULL;
}
