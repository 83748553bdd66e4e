#include "process/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"

#define OOM_RANK_FILE "/proc/self/oom_score_adj"
#define TIME_TO_TERMINATE (5 * SECOND)

static char first_oom_rank[16];
static sigset_t first_ignored;

void child_remember_oom_rank(void)
{
	AUTO(drop_fd) int fd = open(OOM_RANK_FILE, O_RDONLY | O_CLOEXEC);
	file_read_at(fd, first_oom_rank, sizeof(first_oom_rank) - 1, 0);
}

bool child_restore_oom_rank(void)
{
	AUTO(drop_fd) int fd = open(OOM_RANK_FILE, O_WRONLY | O_CLOEXEC);
	return write(fd, first_oom_rank, strlen(first_oom_rank)) > 0;
}

static bool leave_terminal(void)
{
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	return dup2(nothing, STDIN_FILENO) >= 0 && dup2(nothing, STDOUT_FILENO) >= 0 &&
	       dup2(nothing, STDERR_FILENO) >= 0 && setpgid(0, 0) == 0;
}

/** main() and the commands catch some of these, and exec() would then make them fatal to a child. */
static __attribute__((constructor)) void remember_ignored_signals(void)
{
	struct sigaction action;
	for (int number = 1; number < NSIG; number++)
		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			sigaddset(&first_ignored, number);
}

static void restore_signals(void)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, sigismember(&first_ignored, number) == 1 ? SIG_IGN : SIG_DFL);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static bool enter_folder(const char *folder)
{
	static char path[PATH_MAX];
	return chdir(folder) == 0 && (getcwd(path, sizeof(path)) ? setenv("PWD", path, 1) : unsetenv("PWD")) == 0;
}

enum bond {
	BOND_FREE,
	BOND_DIES_WITH_US,
	BOND_HIDDEN, // dies with us too
};

struct failure {
	int code;
	bool is_of_folder;
};

/** In the new process. Returns only on failure. */
static struct failure become(const struct child_plan *plan, enum bond bond)
{
	// Where /proc is read-only, our own rank was not raised either.
	child_restore_oom_rank();
	restore_signals();
	if (bond != BOND_FREE)
		prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (plan->folder && !enter_folder(plan->folder))
		return (struct failure){ errno, true };
	bool is_ready = (bond != BOND_HIDDEN || leave_terminal()) &&
			(!plan->output_to_error || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0);
	for (char *const *variable = plan->variables; is_ready && *variable; variable++)
		is_ready = putenv(*variable) == 0;
	if (is_ready)
		execvp(plan->words[0], plan->words);
	return (struct failure){ errno, false };
}

/** Our handlers must not run in the new process. */
static pid_t fork_with_signals_blocked(void)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid_t pid = fork();
	if (pid)
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	return pid;
}

static struct error *start(struct child *child, const struct child_plan *plan, enum bond bond)
{
	const char *program = plan->words[0];
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_os(errno, "starting %s", program);
	AUTO(drop_fd) int from_child = ends[0];
	AUTO(drop_fd) int to_parent = ends[1];
	// While it is ignored, the kernel throws exit codes away.
	signal(SIGCHLD, SIG_DFL);
	pid_t pid = fork_with_signals_blocked();
	if (pid < 0)
		return error_os(errno, "starting %s", program);
	struct failure failure = { 0 };
	if (!pid) {
		failure = become(plan, bond);
		bool told = write(to_parent, &failure, sizeof(failure)) > 0;
		_exit(failure.is_of_folder ? 1 : told && failure.code == ENOENT ? 127 : 126);
	}
	*child = (struct child){ .pid = pid };
	drop_fd(&to_parent);
	if (TEMP_FAILURE_RETRY(read(from_child, &failure, sizeof(failure))) <= 0)
		return NULL;
	child_wait(child, INT64_MAX);
	if (failure.is_of_folder)
		return error_hint(error_os(failure.code, "entering %s", plan->folder),
				  "--cwd takes the folder that the program is to run in.");
	return error_hint(error_os(failure.code, "starting %s", program),
			  "After -- comes a program and its arguments, such as: -- dotnet app.dll");
}

struct error *child_start(struct child *child, char **words, char *variable, bool shares_io)
{
	const struct child_plan plan = { .words = words, .variables = (char *[]){ variable, NULL } };
	return start(child, &plan, shares_io ? BOND_DIES_WITH_US : BOND_HIDDEN);
}

struct error *child_start_free(struct child *child, const struct child_plan *plan)
{
	return start(child, plan, BOND_FREE);
}

struct error *child_start_bound(struct child *child, const struct child_plan *plan)
{
	return start(child, plan, BOND_DIES_WITH_US);
}

bool child_wait(struct child *child, int64_t timeout)
{
	int64_t began = clock_now();
	while (child->pid && !child->ended) {
		int status = 0;
		child->ended = waitpid(child->pid, &status, WNOHANG) != 0;
		if (child->ended)
			child->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
		else if (clock_now() - began >= timeout)
			break;
		else
			clock_sleep(10 * MILLISECOND);
	}
	return child->ended;
}

void child_deinit(struct child *child)
{
	static const int signals[] = { SIGTERM, SIGKILL };
	for (size_t i = 0; i < ARRAY_LENGTH(signals) && child->pid && !child_wait(child, 0); i++) {
		kill(child->pid, signals[i]);
		child_wait(child, TIME_TO_TERMINATE);
	}
}
