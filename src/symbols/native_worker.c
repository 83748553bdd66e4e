#include "symbols/native_worker.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/big_array.h"
#include "base/clock.h"
#include "base/vec.h"
#include "symbols/elf_module.h"

#define WORKER_NAME "heapwhy-symbols"
#define LEAST_MEMORY (8 * MIB)
#define MOST_MEMORY (256 * MIB)
#define MOST_CPU_SECONDS 5 // for one address
#define MOST_IDLE (30 * SECOND)

#if defined(__x86_64__)
#define OWN_AUDIT_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#define OWN_AUDIT_ARCH AUDIT_ARCH_ARM
#endif

#ifdef __SANITIZE_ADDRESS__
#define IS_SANITIZED true // its shadow memory counts as data, and its reports need files
#else
#define IS_SANITIZED false
#endif

static bool can_be_worker;

DEFINE_VEC(module_vec, struct elf_module *);

struct service {
	struct native_channel channel;
	struct elf_client client;
	struct module_vec modules; // by the parent's number for the file; NULL until it is sent
};

static void tell(struct service *service, struct native_message message)
{
	message.fd = -1;
	if (!native_channel_send(&service->channel, &message))
		_exit(EXIT_FAILURE);
}

static struct native_message listen_to_parent(struct service *service)
{
	struct native_message message;
	if (!native_channel_receive(&service->channel, MOST_IDLE, &message))
		_exit(EXIT_SUCCESS);
	return message;
}

static int open_in_target(struct elf_client *client, const char *path)
{
	struct service *service = CONTAINER_OF(client, struct service, client);
	tell(service, (struct native_message){ .kind = NATIVE_OPEN_IN_TARGET, .text = path });
	return listen_to_parent(service).fd;
}

static char *open_in_folder(struct elf_client *client, const char *name, uint32_t index, int *fd)
{
	struct service *service = CONTAINER_OF(client, struct service, client);
	tell(service, (struct native_message){ .kind = NATIVE_OPEN_IN_FOLDER, .text = name, .number = index });
	struct native_message reply = listen_to_parent(service);
	*fd = reply.fd;
	return *reply.text ? xstrdup(reply.text) : NULL;
}

static void put_frame(struct elf_client *client, const char *function, const char *source, uint32_t line)
{
	tell(CONTAINER_OF(client, struct service, client),
	     (struct native_message){ .kind = NATIVE_FRAME, .text = function, .source = source, .number = line });
}

static void put_problem(struct elf_client *client, const char *sentence)
{
	tell(CONTAINER_OF(client, struct service, client),
	     (struct native_message){ .kind = NATIVE_PROBLEM, .text = sentence });
}

static void answer(struct service *service, const struct native_message *request)
{
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = MOST_CPU_SECONDS }, NULL);
	while (service->modules.count <= request->file)
		module_vec_push(&service->modules, NULL);
	struct elf_module **module = &service->modules.items[request->file];
	if (request->fd >= 0)
		*module = elf_module_load(&service->client, request->fd, request->text, request->kind == NATIVE_FIND);
	if (*module)
		elf_module_find(*module, request->number);
	tell(service, (struct native_message){ .kind = NATIVE_DONE });
}

#define REFUSE BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM)
#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

static void restrict_calls(void)
{
	// clang-format off
	struct sock_filter filter[] = {
		LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ, OWN_AUDIT_ARCH, 1, 0), REFUSE,
		LOAD(nr),
		ALLOW(ppoll), ALLOW(recvmsg), ALLOW(sendmsg), ALLOW(setitimer), ALLOW(restart_syscall), ALLOW(exit_group),
		ALLOW(brk), ALLOW(mremap), ALLOW(munmap), ALLOW(madvise), ALLOW(sysinfo),
		ALLOW(pread64), ALLOW(fstat), ALLOW(close),
#ifdef __arm__
		ALLOW(mmap2), ALLOW(statx), ALLOW(fstat64), ALLOW(fstatat64), ALLOW(ppoll_time64),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_fcntl64, 0, 3),
#else
		ALLOW(mmap), ALLOW(newfstatat),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_fcntl, 0, 3),
#endif
		LOAD(args[1]), BPF_JUMP(BPF_JMP | BPF_JEQ, F_GETFD, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
		REFUSE,
	};
	// clang-format on
	struct sock_fprog program = { ARRAY_LENGTH(filter), filter };
	// EINVAL: a kernel without seccomp.
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0 && errno != EINVAL))
		_exit(EXIT_FAILURE);
}

static void confine(uint64_t most_memory)
{
	prctl(PR_SET_NAME, WORKER_NAME);
	prctl(PR_SET_DUMPABLE, 0);
	if (IS_SANITIZED)
		return;
	// A pipe that heapwhy was given must close when heapwhy closes it.
	if (syscall(SYS_close_range, STDOUT_FILENO, ~0U, 0) < 0)
		for (int fd = STDOUT_FILENO; fd < FD_SETSIZE; fd++)
			close(fd);
	setrlimit(RLIMIT_DATA, &(struct rlimit){ most_memory, most_memory });
	restrict_calls();
}

void native_worker_serve_if_asked(int argc, char **argv)
{
	can_be_worker = true;
	if (argc != 2 || strcmp(argv[0], WORKER_NAME) != 0)
		return;
	confine(strtoull(argv[1], NULL, 10));
	struct service service = {
		.channel.socket = STDIN_FILENO,
		.client = { open_in_target, open_in_folder, put_frame, put_problem },
	};
	for (;;) {
		struct native_message request = listen_to_parent(&service);
		answer(&service, &request);
	}
}

static int spawn(int socket, pid_t *ret)
{
	uint64_t half_the_room = big_array_room() / 2;
	AUTO(drop_memory) char *memory = xasprintf("%" PRIu64, MIN(MAX(half_the_room, LEAST_MEMORY), MOST_MEMORY));
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);

	// In a session of its own, Ctrl-C leaves it to name the last stacks.
	sigset_t all, none;
	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

	int code = posix_spawn(ret, "/proc/self/exe", &actions, &attributes, (char *[]){ WORKER_NAME, memory, NULL },
			       environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return code;
}

struct error *native_worker_start(struct native_worker *worker)
{
	if (!can_be_worker)
		return error_unsupported("this program has no helper process for symbols");
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_os(errno, "making a socket for a helper process");
	AUTO(drop_fd) int ours = ends[0];
	AUTO(drop_fd) int theirs = ends[1];
	int code = spawn(theirs, &worker->pid);
	if (code)
		return error_os(code, "starting a helper process");
	worker->channel.socket = take_fd(&ours);
	return NULL;
}

void native_worker_stop(struct native_worker *worker)
{
	if (!worker->pid)
		return;
	// Once it has hung up, someone else may have reaped it, and its pid may be another's.
	if (poll(&(struct pollfd){ .fd = worker->channel.socket }, 1, 0) <= 0)
		kill(worker->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
	close(worker->channel.socket);
	worker->pid = 0;
}
