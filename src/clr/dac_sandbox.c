#include "clr/dac_sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/buffer.h"
#include "clr/cpu.h"
#include "clr/dac_reading.h"
#include "dac_host/protocol.h"
#include "process/descriptors.h"

#define NOBODY 65534
#define MOST_DATA (4 * GIB)
#define MOST_LOG (64 * KIB)

// The host's descriptors, after those that the protocol fixes.
enum {
	FD_HOST = DAC_HOST_LIBRARY + 1,
	FD_LOADER,
	FD_LIBRARIES,
	FD_LIMIT = FD_LIBRARIES + DAC_MOST_LIBRARIES,
};

// clang-format off
static const uint32_t harmless_calls[] = {
	SYS_read, SYS_write, SYS_pread64, SYS_writev, SYS_lseek, SYS_close, SYS_pipe2, SYS_fstat,
	SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_readlinkat, SYS_getdents64, SYS_getcwd, SYS_munmap,
	SYS_mprotect, SYS_mremap, SYS_madvise, SYS_brk, SYS_futex, SYS_sched_yield, SYS_sched_getaffinity,
	SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_gettimeofday, SYS_rt_sigaction, SYS_rt_sigprocmask,
	SYS_rt_sigreturn, SYS_sigaltstack, SYS_getpid, SYS_gettid, SYS_getsid, SYS_getuid, SYS_geteuid, SYS_getgid,
	SYS_getegid, SYS_uname, SYS_sysinfo, SYS_getrandom, SYS_set_tid_address, SYS_set_robust_list,
	SYS_membarrier, SYS_execveat, SYS_exit, SYS_exit_group,
#ifdef __arm__
	SYS_mmap2, SYS__llseek, SYS_fstat64, SYS_fstatat64, SYS_stat64, SYS_lstat64, SYS_statx, SYS_statfs64, SYS_fstatfs64,
	SYS_access, SYS_readlink, SYS_pipe, SYS_ugetrlimit, SYS_getuid32, SYS_geteuid32, SYS_getgid32, SYS_getegid32,
	SYS_futex_time64, SYS_clock_gettime64, SYS_clock_nanosleep_time64, SYS_sigreturn, __ARM_NR_set_tls,
#else
	SYS_mmap, SYS_newfstatat, SYS_getrlimit,
#endif
#ifdef __x86_64__
	SYS_arch_prctl, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_pipe, SYS_time,
#endif
};
// clang-format on

/** Calls that are harmless as long as one argument has none of some bits. */
static const struct guarded_call {
	uint32_t call, argument, forbidden_bits;
} guarded_calls[] = {
	{ SYS_openat, 2, O_ACCMODE | O_CREAT | O_TRUNC },
#ifdef SYS_open
	{ SYS_open, 1, O_ACCMODE | O_CREAT | O_TRUNC },
#endif
#ifdef SYS_fcntl64
	{ SYS_fcntl64, 1, ~(uint32_t)(F_GETFD | F_SETFD) },
#endif
	{ SYS_prlimit64, 0, UINT32_MAX },
	{ SYS_fcntl, 1, ~(uint32_t)(F_GETFD | F_SETFD) },
};

DEFINE_VEC(filter_vec, struct sock_filter);

static void emit(struct filter_vec *filter, uint16_t code, uint32_t operand, uint8_t if_true, uint8_t if_false)
{
	filter_vec_push(filter, (struct sock_filter){ code, if_true, if_false, operand });
}

static void build_filter(struct filter_vec *filter)
{
	const uint32_t refuse = SECCOMP_RET_ERRNO | ENOSYS;
	const uint16_t load = BPF_LD | BPF_W | BPF_ABS;
	emit(filter, load, offsetof(struct seccomp_data, arch), 0, 0);
	emit(filter, BPF_JMP | BPF_JEQ, CPU_AUDIT_ARCH, 1, 0);
	emit(filter, BPF_RET, refuse, 0, 0);
	emit(filter, load, offsetof(struct seccomp_data, nr), 0, 0);
	for (size_t i = 0; i < ARRAY_LENGTH(harmless_calls); i++) {
		emit(filter, BPF_JMP | BPF_JEQ, harmless_calls[i], 0, 1);
		emit(filter, BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(guarded_calls); i++) {
		const struct guarded_call *guarded = &guarded_calls[i];
		emit(filter, BPF_JMP | BPF_JEQ, guarded->call, 0, 4);
		emit(filter, load, offsetof(struct seccomp_data, args) + guarded->argument * sizeof(uint64_t), 0, 0);
		emit(filter, BPF_JMP | BPF_JSET, guarded->forbidden_bits, 1, 0);
		emit(filter, BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
		emit(filter, BPF_RET, SECCOMP_RET_ERRNO | EACCES, 0, 0);
	}
	emit(filter, BPF_RET, refuse, 0, 0);
}

/** Moves @sources to the descriptors 0, 1, 2 and so on, and closes every other. */
static bool arrange_descriptors(int *sources, int count)
{
	for (int i = 0; i < count; i++)
		if ((sources[i] = fcntl(sources[i], F_DUPFD_CLOEXEC, FD_LIMIT)) < 0)
			return false;
	for (int i = 0; i < count; i++)
		if (dup2(sources[i], i) < 0)
			return false;
	descriptors_close_from(count);
	return true;
}

static bool drop_privileges(void)
{
	// In a user namespace that has no nobody, or without CAP_SETUID, the user stays and the capabilities still go.
	if (geteuid() == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0) {
		setgroups(0, NULL);
		if (setresuid(NOBODY, NOBODY, NOBODY) < 0 && errno != EINVAL && errno != EPERM)
			return false;
	}
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	syscall(SYS_capset, &header, none);
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

static void set_limit(int resource, uint64_t most)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) == 0 && limit.rlim_cur > most)
		setrlimit(resource, &(struct rlimit){ most, most });
}

static void become_host(const struct dac_files *files, int socket, int log, pid_t parent)
{
	int sources[FD_LIMIT] = { log, log, log, socket, files->dac, files->host, files->loader };
	// The loader takes a preloaded library for any later need of the same soname, and so searches no folder.
	struct buffer preload = { 0 };
	buffer_append_text(&preload, "LD_PRELOAD=");
	for (size_t i = 0; i < files->library_count; i++) {
		sources[FD_LIBRARIES + i] = files->libraries[i];
		buffer_printf(&preload, "/proc/self/fd/%zu ", FD_LIBRARIES + i);
	}
	char *arguments[] = { "heapwhy-dac-host", xasprintf("/proc/self/fd/%d", FD_HOST), NULL };
	char *environment[] = { buffer_take_text(&preload), NULL };
	struct filter_vec filter = { 0 };
	build_filter(&filter);

	setsid();
	set_limit(RLIMIT_CORE, 0);
	set_limit(RLIMIT_FSIZE, MOST_LOG);
	if (!arrange_descriptors(sources, FD_LIBRARIES + (int)files->library_count) || !drop_privileges())
		return;
	// A change of user clears this, so it comes after.
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		return;
	dac_limit_reading(FD_LOADER, FD_LOADER + (int)files->library_count);
	set_limit(RLIMIT_DATA, MOST_DATA);
	struct sock_fprog program = { (unsigned short)filter.count, filter.items };
	// EINVAL: a kernel without seccomp.
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 || errno == EINVAL)
		syscall(SYS_execveat, FD_LOADER, "", arguments, environment, AT_EMPTY_PATH);
}

struct error *dac_sandbox_start(const struct dac_files *files, int socket, int log, pid_t *ret)
{
	pid_t parent = getpid();
	pid_t child = fork();
	if (child < 0)
		return error_hint(error_os(errno, "starting a helper process"), "Raise the limit on processes.");
	if (child == 0) {
		become_host(files, socket, log, parent);
		const char *reason = strerror(errno);
		_exit(write(STDERR_FILENO, reason, strlen(reason)) < 0 ? 126 : 127);
	}
	*ret = child;
	return NULL;
}
