#include "capture/obstacles.h"

#include <sys/statvfs.h>

#include "base/file.h"
#include "base/file_name.h"
#include "base/short_text.h"
#include "capture/aot_names.h"
#include "capture/brink.h"
#include "capture/diagnostics.h"
#include "capture/dump_file.h"
#include "capture/events_heap.h"
#include "capture/recorder/agent_file.h"
#include "clr/app_config.h"
#include "clr/dac.h"
#include "clr/heap_reader.h"
#include "process/cgroup.h"
#include "process/live_memory.h"
#include "process/ptrace_rights.h"
#include "symbols/symbols.h"

#define FIRST_AOT_WITH_ALLOCATION_EVENTS 9
#define EMPTY_DIR_AT(path) \
	"volumeMounts: [{name: heapwhy, mountPath: " path "}], with volumes: [{name: heapwhy, emptyDir: {}}]"

static struct obstacle obstacle_of(const char *reason, const char *fix, const char *docker, const char *kubernetes)
{
	return (struct obstacle){ error_hint(error_unsupported("%s", reason), "%s", fix), docker, kubernetes, false };
}

static struct obstacle explain_ptrace(enum ptrace_obstacle obstacle)
{
	switch (obstacle) {
	case PTRACE_NEEDS_CAPABILITY:
		// A container's added capabilities reach only its root user.
		return obstacle_of("heapwhy lacks the right to trace the process",
				   "Run heapwhy as root, with CAP_SYS_PTRACE.", "--user 0 --cap-add SYS_PTRACE",
				   "securityContext: {runAsUser: 0, capabilities: {add: [SYS_PTRACE]}}");
	case PTRACE_FILTERED:
		return obstacle_of("a seccomp filter forbids ptrace", "Run heapwhy under a profile that allows it.",
				   "--security-opt seccomp=unconfined",
				   "securityContext: {seccompProfile: {type: Unconfined}}");
	case PTRACE_CONFINED:
		return obstacle_of("ptrace is denied in spite of CAP_SYS_PTRACE, probably by AppArmor or SELinux",
				   "Run heapwhy outside that policy.", "--security-opt apparmor=unconfined",
				   "securityContext: {appArmorProfile: {type: Unconfined}}");
	case PTRACE_SWITCHED_OFF:
		return obstacle_of("this machine forbids ptrace: kernel.yama.ptrace_scope is 3",
				   "Only a restart of the machine with a lower value changes that.", NULL, NULL);
	case PTRACE_TAKEN:
		return obstacle_of("another program traces the process", "Detach that debugger or tracer.", NULL, NULL);
	default:
		return (struct obstacle){ 0 };
	}
}

bool obstacle_brings_heap_events(const struct obstacle *obstacle)
{
	return obstacle->error && obstacle->error->kind == ERROR_OPAQUE_HEAP;
}

struct obstacle obstacle_to_finding(struct error *error, bool is_denied)
{
	if (!is_denied)
		return (struct obstacle){ error, "--pid container:TARGET", "spec: {shareProcessNamespace: true}",
					  false };
	error_destroy(error);
	return explain_ptrace(ptrace_obstacle_of_denial());
}

/** Where the process cannot be read, the DAC can only be compared with its runtime, and not be started. */
static struct error *try_dac(const struct process *process, const struct runtime *runtime, const char *path,
			     bool can_read)
{
	TRY(heap_check_runtime(runtime));
	const struct dac_search search = { runtime, &process->mappings, { .root = process->root }, path };
	if (!can_read)
		return dac_files_check(&search);
	AUTO(live_memory_deinit) struct live_memory memory = LIVE_MEMORY_NONE;
	TRY(live_memory_init(&memory, process));
	AUTO(drop_dac) struct dac *dac = NULL;
	return dac_create(&search, &memory.memory, &dac);
}

static struct obstacle try_room(const struct process *process)
{
	struct error *error = brink_check_start();
	uint64_t room = cgroup_room(CGROUP_OF_SELF).bytes;
	if (error || room >= process_resident_bytes(process))
		return (struct obstacle){ .error = error };
	AUTO(drop_fd) int fd = -1;
	error = error_wrap(scratch_file_create(&fd), "the heap may not fit in the %s of memory that heapwhy can use",
			   text_bytes(room).text);
	return (struct obstacle){ error, "--volume /var/tmp", EMPTY_DIR_AT("/var/tmp"), false };
}

static bool has_writable_tmp(const struct process *process)
{
	AUTO(drop_fd) int folder = file_root_locate(process->root, "/tmp");
	struct statvfs mount;
	return folder >= 0 && fstatvfs(folder, &mount) == 0 && !(mount.f_flag & ST_RDONLY);
}

static void try_events_of_aot(const char *version, struct obstacle *to)
{
	unsigned long major = strtoul(version ?: "", NULL, 10);
	to[NEED_HEAP_EVENTS].error = capture_events_check_aot(version);
	if (major && major < FIRST_AOT_WITH_ALLOCATION_EVENTS)
		to[NEED_ALLOCATION_EVENTS] = obstacle_of("Native AOT reports allocations only from .NET 9 on",
							 "Start it with `heapwhy run` for native memory.", NULL, NULL);
}

static struct obstacle try_socket(const struct process *process, const struct runtime *runtime,
				  struct obstacles *obstacles)
{
	struct string_pool *strings = &obstacles->strings;
	AUTO(drop_ipc) struct ipc *ipc = NULL;
	struct error *error = diagnostics_open(process, &ipc);
	if (!error) {
		AUTO(ipc_process_info_deinit) struct ipc_process_info info = { 0 };
		error = ipc_process_info(ipc, &info);
		if (!error && runtime->form == RUNTIME_NATIVE_AOT)
			try_events_of_aot(info.version, obstacles->to);
		return (struct obstacle){ .error = error };
	}
	AUTO(drop_memory) char *variable = diagnostics_disabling_variable(process);
	if (variable)
		return (struct obstacle){ error, string_pool_format(strings, "--env %s=1", variable),
					  string_pool_format(strings, "env: [{name: %s, value: \"1\"}]", variable),
					  true };
	if (has_writable_tmp(process))
		return (struct obstacle){ .error = error };
	return (struct obstacle){ error, "--tmpfs /tmp:exec", EMPTY_DIR_AT("/tmp"), true };
}

/** createdump traces the process too, with the process's own rights. */
static struct obstacle try_tracing_from_within(const struct process *process)
{
	enum ptrace_obstacle ptrace = ptrace_obstacle_to_its_child(process);
	struct obstacle obstacle = explain_ptrace(ptrace);
	if (ptrace != PTRACE_FILTERED && ptrace != PTRACE_NEEDS_CAPABILITY)
		return obstacle;
	error_destroy(obstacle.error);
	obstacle.is_of_target = true;
	obstacle.error =
		ptrace == PTRACE_FILTERED
			? error_hint(error_unsupported("the runtime's createdump needs ptrace, and the process "
						       "seems to have heapwhy's seccomp filter"),
				     "Run the process under a profile that allows ptrace.")
			: error_hint(error_unsupported("the runtime's createdump needs CAP_SYS_PTRACE, since "
						       "kernel.yama.ptrace_scope is 2"),
				     "Run the process with that capability.");
	return obstacle;
}

static struct obstacle try_core_place(const struct process *process)
{
	struct error *error = dump_check_writer(process);
	struct obstacle obstacle = error ? (struct obstacle){ .error = error } : try_tracing_from_within(process);
	if (obstacle.error)
		return obstacle;
	AUTO(dump_file_deinit) struct dump_file file = DUMP_FILE_NONE;
	return (struct obstacle){ dump_file_init(&file, process, NULL, dump_type_with_heap(process)),
				  "--volume /var/tmp", EMPTY_DIR_AT("/var/tmp"), true };
}

static struct obstacle try_agent(const struct process *process, const struct runtime *runtime)
{
	if (runtime->form == RUNTIME_NATIVE_AOT)
		return obstacle_of("a Native AOT program cannot load the agent once it runs",
				   "Start it with `heapwhy run` for native memory.", NULL, NULL);
	if (agent_file_has_place(process))
		return (struct obstacle){ 0 };
	return (struct obstacle){ error_hint(error_not_found(
						     "the process has no folder that is both writable and executable"),
					     "Mount one at /tmp, /var/tmp, /dev/shm or /run."),
				  "--tmpfs /tmp:exec", EMPTY_DIR_AT("/tmp"), true };
}

static struct error *try_debug_file(const struct process *process, const char *symbols_folder)
{
	AUTO(drop_aot_names) struct aot_names *names = aot_names_create(process, symbols_folder);
	if (aot_names_exist(names))
		return NULL;
	return error_hint(error_not_found("%s is stripped, so its types and methods have no names", process->name),
			  "Put the %s.dbg of its build beside it, or give --symbols DIR.", process->name);
}

static struct error *try_event_sources(const struct process *process)
{
	json_t *config = app_config_read(process);
	bool is_off = json_is_false(json_object_get(config, "System.Diagnostics.Tracing.EventSource.IsSupported"));
	json_decref(config);
	return is_off ? error_hint(error_unsupported("the app's runtimeconfig.json switches EventSource off"),
				   "Build it with -p:EventSourceSupport=true.")
		      : NULL;
}

static struct error *try_pdb(const struct process *process, const char *symbols_folder)
{
	AUTO(drop_memory) char *name = app_config_find_bundled_assembly(process);
	const char *path = name;
	name = name ?: xasprintf("%s.dll", process->name);
	VEC_FOR_EACH (mapping, &process->mappings.list)
		path = strcmp(path_file_name(mapping->path), name) == 0 ? mapping->path : path;
	if (!path)
		return error_hint(error_not_found("the process has no assembly %s, so no PDB was tried", name),
				  "Each assembly needs its PDB beside it, embedded, or under --symbols DIR.");
	AUTO(drop_symbols) struct symbols *symbols = symbols_create(process_open_file, (void *)process, symbols_folder);
	if (symbols_of_assembly(symbols, path, NULL))
		return NULL;
	return error_hint(error_not_found("%s has no PDB of its own build", name),
			  "Put it beside the assembly, build with -p:DebugType=embedded, or give --symbols DIR.");
}

void obstacles_init(struct obstacles *obstacles, const struct process *process, const struct runtime *runtime,
		    const struct capture_options *options)
{
	*obstacles = (struct obstacles){ 0 };
	struct obstacle *to = obstacles->to;
	to[NEED_SOCKET] = try_socket(process, runtime, obstacles);
	to[NEED_AGENT] = try_agent(process, runtime);
	enum ptrace_obstacle ptrace = ptrace_obstacle_to(process, !to[NEED_SOCKET].error && !to[NEED_AGENT].error);
	to[NEED_PTRACE] = explain_ptrace(ptrace);
	if (ptrace != PTRACE_FILTERED && ptrace != PTRACE_TAKEN)
		to[NEED_MEMORY] = explain_ptrace(ptrace);
	bool can_read = !to[NEED_MEMORY].error && !ptrace_needs_consent(process);
	to[NEED_DAC].error = try_dac(process, runtime, options->dac, can_read);
	to[NEED_WALK].error = heap_check_pointer_size();
	to[NEED_ROOM] = try_room(process);
	to[NEED_EVENT_SOURCES].error = try_event_sources(process);
	to[NEED_CORE_PLACE] = try_core_place(process);
	to[NEED_PDB].error =
		(runtime->form == RUNTIME_NATIVE_AOT ? try_debug_file : try_pdb)(process, options->symbols);
}

void obstacles_deinit(struct obstacles *obstacles)
{
	for (enum need need = 0; need < NEED_COUNT; need++)
		error_destroy(obstacles->to[need].error);
	string_pool_deinit(&obstacles->strings);
}
