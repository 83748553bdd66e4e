#include "process/process.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/file_name.h"
#include "base/reader.h"
#include "process/file_root.h"
#include "process/ptrace_rights.h"

#define WITHOUT_PTRACE "`heapwhy doctor %d` tells what works without."

const char *keyed_text(const char *text, const char *key)
{
	size_t length = strlen(key);
	for (const char *line = text; line; line = strchr(line, '\n'), line += line != NULL)
		if (strncmp(line, key, length) == 0)
			return line + length;
	return NULL;
}

uint64_t keyed_number(const char *text, const char *key)
{
	const char *value = keyed_text(text, key);
	return value ? strtoull(value, NULL, 10) : 0;
}

char *proc_read_text(int folder, const char *name)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	return error_discard(file_read_all_at(folder, name, &text)) ? xstrdup("") : buffer_take_text(&text);
}

/** The columns of a stat file after the name, which may itself hold spaces and brackets. */
static const char *stat_columns(int folder, const char *name, struct buffer *text)
{
	if (error_discard(file_read_all_at(folder, name, text)))
		return "";
	const char *bracket = strrchr(buffer_text(text), ')');
	return bracket && bracket[1] ? bracket + 2 : "";
}

char process_state(int folder, const char *name)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	return *stat_columns(folder, name, &text);
}

bool process_is_stopped(const struct process *process)
{
	return process_state(process->folder, "stat") == 'T';
}

uint64_t statm_resident_bytes(int folder, const char *name)
{
	AUTO(drop_memory) char *text = proc_read_text(folder, name);
	return strtoull(strchrnul(text, ' '), NULL, 10) * (uint64_t)getpagesize();
}

bool process_has_exited(const struct process *process)
{
	// A process loses its memory a moment before its state shows it.
	AUTO(buffer_deinit) struct buffer text = { 0 };
	return error_discard(file_read_all_at(process->folder, "statm", &text)) || *buffer_text(&text) == '0' ||
	       !text.size;
}

int process_open_program(const struct process *process)
{
	return openat(process->folder, "exe", O_RDONLY | O_CLOEXEC);
}

int process_open_file(void *context, const char *path)
{
	const struct process *process = context;
	// The recorder's threads renew the mappings, so this does not rely on them.
	char program[PATH_MAX] = "";
	bool has_program = readlinkat(process->folder, "exe", program, sizeof(program) - 1) > 0;
	const struct target_files files = { process->root, .program = has_program ? program : NULL };
	return target_files_open(&files, path);
}

enum yama_scope yama_scope(void)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	error_discard(file_read_all("/proc/sys/kernel/yama/ptrace_scope", &text));
	return (enum yama_scope)strtoul(buffer_text(&text), NULL, 10);
}

uint64_t machine_memory(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
}

static struct error *denied(const struct process *process, int code, const char *doing)
{
	struct error *error = error_os(code, "%s process %d needs ptrace, which was denied", doing, process->pid);
	if (yama_scope() == YAMA_NOBODY)
		return error_hint(error, "This machine forbids ptrace (kernel.yama.ptrace_scope is 3). " WITHOUT_PTRACE,
				  process->pid);
	if (ptrace_is_filtered())
		return error_hint(
			error,
			"A seccomp filter forbids it (docker: --security-opt seccomp=unconfined). " WITHOUT_PTRACE,
			process->pid);
	return error_hint(error,
			  "Run heapwhy as root, or with CAP_SYS_PTRACE (docker: --cap-add SYS_PTRACE; Kubernetes: "
			  "kubectl debug --profile general). " WITHOUT_PTRACE,
			  process->pid);
}

struct error *process_error(const struct process *process, int code, const char *doing)
{
	if (process_has_exited(process))
		return error_hint(error_not_found("process %d has exited", process->pid),
				  "Run `heapwhy ps` to see what is running now.");
	if (code == EACCES || code == EPERM)
		return denied(process, code, doing);
	return error_os(code, "%s process %d", doing, process->pid);
}

struct error *process_read_file(const struct process *process, const char *name, struct buffer *text)
{
	AUTO(drop_error) struct error *error = file_read_all_at(process->folder, name, text);
	return error ? process_error(process, error->os_code, "inspecting") : NULL;
}

struct error *process_refresh_mappings(struct process *process)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	TRY(process_read_file(process, "maps", &text));
	AUTO(drop_memory) char *lines = buffer_take_text(&text);
	mappings_parse(&process->mappings, lines);
	char program[PATH_MAX] = "";
	if (readlinkat(process->folder, "exe", program, sizeof(program) - 1) > 0)
		mappings_set_program(&process->mappings, program);
	return NULL;
}

uint64_t process_resident_bytes(const struct process *process)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (error_discard(process_read_file(process, "status", &text)))
		return 0;
	return keyed_number(buffer_text(&text), "VmRSS:") * KIB;
}

void proc_list_ids(int folder, const char *name, struct u32_vec *ids)
{
	int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (isdigit((unsigned char)*entry->d_name))
			u32_vec_push(ids, (uint32_t)strtoul(entry->d_name, NULL, 10));
	closedir(listing);
}

/** NSpid lists a task's id in each pid namespace from ours inwards. Gives their number, and the last. */
static unsigned read_nested_ids(const struct process *process, pid_t tid, uint32_t *innermost)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	AUTO(drop_memory) char *name = xasprintf("task/%d/status", tid);
	*innermost = 0;
	if (error_discard(file_read_all_at(process->folder, name, &text)))
		return 0;
	unsigned count = 0;
	for (const char *ids = keyed_text(buffer_text(&text), "NSpid:"); ids && *ids == '\t'; count++) {
		char *end;
		*innermost = (uint32_t)strtoul(ids + 1, &end, 10);
		ids = end;
	}
	return count;
}

uint32_t process_inner_thread_id(const struct process *process, pid_t tid)
{
	uint32_t id = (uint32_t)tid;
	if (process->in_pid_namespace)
		read_nested_ids(process, tid, &id);
	return id;
}

static char *read_name(const struct process *process)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	error_discard(process_read_file(process, "cmdline", &text));
	buffer_append_u8(&text, 0);
	struct reader arguments = reader_over(text.data, text.size);
	const char *program = path_file_name(reader_c_string(&arguments));
	while (strcmp(program, "dotnet") == 0 && reader_left(&arguments)) {
		const char *argument = path_file_name(reader_c_string(&arguments));
		const char *extension = strrchr(argument, '.');
		if (extension && (strcmp(extension, ".dll") == 0 || strcmp(extension, ".exe") == 0))
			return xstrndup(argument, (size_t)(extension - argument));
	}
	return xstrdup(program);
}

int64_t process_stat_number(const struct process *process, enum stat_column index)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	const char *column = stat_columns(process->folder, "stat", &text);
	for (unsigned i = 0; column && i < index; i++)
		column = strchr(column + (*column != 0), ' ');
	return column ? strtoll(column, NULL, 10) : -1;
}

int64_t process_age(const struct process *process)
{
	return clock_read(CLOCK_BOOTTIME) -
	       process_stat_number(process, STAT_START_TIME) * (SECOND / sysconf(_SC_CLK_TCK));
}

static int64_t read_start_time(const struct process *process)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	int64_t ticks = process_stat_number(process, STAT_START_TIME);
	if (ticks < 0)
		return 0;
	// Whole seconds, as the kernel gives it, so that every run of heapwhy computes the same time.
	int64_t since_boot = ticks * (SECOND / sysconf(_SC_CLK_TCK));
	if (error_discard(file_read_all("/proc/stat", &text)))
		return 0;
	return (int64_t)keyed_number(buffer_text(&text), "btime ") * SECOND + since_boot;
}

struct error *proc_check(void)
{
	char own[16] = "";
	if (readlink("/proc/self", own, sizeof(own) - 1) > 0 && strtol(own, NULL, 10) == getpid())
		return NULL;
	return error_hint(
		error_unsupported("/proc is not mounted, or shows another pid namespace than heapwhy's"),
		"Mount the one that fits: mount -t proc proc /proc. With nsenter, give --mount as well as --pid.");
}

/** /proc also answers to the id of any thread. */
static pid_t leader_of(pid_t pid)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	AUTO(drop_memory) char *path = xasprintf("/proc/%d/status", pid);
	pid_t leader = error_discard(file_read_all(path, &text)) ? 0 : (pid_t)keyed_number(buffer_text(&text), "Tgid:");
	return leader ? leader : pid;
}

struct error *process_open(pid_t pid, struct process **ret)
{
	AUTO(drop_process) struct process *process = xcalloc(1, sizeof(*process));
	process->pid = leader_of(pid);
	process->root = -1;
	AUTO(drop_memory) char *path = xasprintf("/proc/%d", process->pid);
	process->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (process->folder < 0)
		return error_hint(errno == ENOENT ? error_not_found("there is no process %d", pid)
						  : error_os(errno, "opening %s", path),
				  "Run `heapwhy ps` to see the .NET processes.");
	TRY(process_refresh_mappings(process));
	process->root = openat(process->folder, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (process->root < 0)
		return process_error(process, errno, "opening the files of");
	process->name = read_name(process);
	process->started_at = read_start_time(process);
	uint32_t inner_pid;
	process->in_pid_namespace = read_nested_ids(process, process->pid, &inner_pid) > 1;
	*ret = TAKE(process);
	return NULL;
}

void process_destroy(struct process *process)
{
	if (!process)
		return;
	drop_fd(&process->folder);
	drop_fd(&process->root);
	mappings_deinit(&process->mappings);
	free(process->name);
	free(process);
}
