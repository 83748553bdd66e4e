#include "capture/obstacles.h"

#include <sys/statvfs.h>

#include "base/file.h"
#include "base/short_text.h"
#include "capture/brink.h"
#include "capture/diagnostics.h"
#include "capture/dump_file.h"
#include "capture/recorder/agent_file.h"
#include "clr/dac.h"
#include "clr/heap_reader.h"
#include "process/cgroup.h"
#include "process/live_memory.h"
#include "process/ptrace_rights.h"
#include "symbols/symbols.h"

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
	if (!can_read) {
		AUTO(dac_files_deinit) struct dac_files files = DAC_FILES_NONE;
		return dac_files_init(&files, &search);
	}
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

static struct obstacle try_socket(const struct process *process, struct string_pool *strings)
{
	AUTO(drop_ipc) struct ipc *ipc = NULL;
	struct error *error = diagnostics_open(process, &ipc);
	if (!error) {
		AUTO(ipc_process_info_deinit) struct ipc_process_info info = { 0 };
		return (struct obstacle){ .error = ipc_process_info(ipc, &info) };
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

static struct obstacle try_core_place(const struct process *process, const struct runtime *runtime)
{
	AUTO(drop_memory) char *folder = path_folder(runtime->path);
	AUTO(drop_memory) char *path = xasprintf("%s/createdump", folder);
	AUTO(drop_fd) int program = file_root_locate(process->root, path);
	if (program < 0)
		return obstacle_of("the runtime has no createdump beside libcoreclr.so",
				   "Put that of the same build there.", NULL, NULL);
	AUTO(dump_file_deinit) struct dump_file file = DUMP_FILE_NONE;
	return (struct obstacle){ dump_file_init(&file, process, NULL, IPC_DUMP_HEAP), "--volume /var/tmp",
				  EMPTY_DIR_AT("/var/tmp"), true };
}

static struct obstacle try_agent(const struct process *process)
{
	if (agent_file_has_place(process))
		return (struct obstacle){ 0 };
	return (struct obstacle){ error_hint(error_not_found(
						     "the process has no folder that is both writable and executable"),
					     "Mount one at /tmp, /var/tmp, /dev/shm or /run."),
				  "--tmpfs /tmp:exec", EMPTY_DIR_AT("/tmp"), true };
}

static struct error *try_pdb(const struct process *process, const char *symbols_folder)
{
	AUTO(drop_memory) char *name = xasprintf("%s.dll", process->name);
	const char *path = NULL;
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
	to[NEED_SOCKET] = try_socket(process, &obstacles->strings);
	to[NEED_AGENT] = try_agent(process);
	enum ptrace_obstacle ptrace = ptrace_obstacle_to(process, !to[NEED_SOCKET].error && !to[NEED_AGENT].error);
	to[NEED_PTRACE] = explain_ptrace(ptrace);
	if (ptrace != PTRACE_FILTERED && ptrace != PTRACE_TAKEN)
		to[NEED_MEMORY] = explain_ptrace(ptrace);
	bool can_read = !to[NEED_MEMORY].error && !ptrace_needs_consent(process);
	to[NEED_DAC].error = try_dac(process, runtime, options->dac, can_read);
	to[NEED_ROOM] = try_room(process);
	to[NEED_CORE_PLACE] = try_core_place(process, runtime);
	to[NEED_PDB].error = try_pdb(process, options->symbols);
}

void obstacles_deinit(struct obstacles *obstacles)
{
	for (enum need need = 0; need < NEED_COUNT; need++)
		error_destroy(obstacles->to[need].error);
	string_pool_deinit(&obstacles->strings);
}
