#include "process/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"

#define OOM_RANK_FILE "/proc/self/oom_score_adj"
#define TIME_TO_TERMINATE (5 * SECOND)

static char first_oom_rank[16];

void child_remember_oom_rank(void)
{
	AUTO(drop_fd) int fd = open(OOM_RANK_FILE, O_RDONLY | O_CLOEXEC);
	file_read_at(fd, first_oom_rank, sizeof(first_oom_rank) - 1, 0);
}

static bool restore_oom_rank(void)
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

/** In the new process. Returns only on failure, with errno set. */
static void become(char **words, char *variable, bool shares_io)
{
	// Where /proc is read-only, our own rank was not raised either.
	restore_oom_rank();
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if ((shares_io || leave_terminal()) && putenv(variable) == 0)
		execvp(words[0], words);
}

struct error *child_start(struct child *child, char **words, char *variable, bool shares_io)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_os(errno, "starting %s", words[0]);
	AUTO(drop_fd) int from_child = ends[0];
	AUTO(drop_fd) int to_parent = ends[1];
	pid_t pid = fork();
	if (pid < 0)
		return error_os(errno, "starting %s", words[0]);
	if (!pid) {
		become(words, variable, shares_io);
		int code = errno;
		_exit(write(to_parent, &code, sizeof(code)) < 0 ? 126 : 127);
	}
	*child = (struct child){ .pid = pid };
	drop_fd(&to_parent);
	int code = 0;
	if (TEMP_FAILURE_RETRY(read(from_child, &code, sizeof(code))) <= 0)
		return NULL;
	return error_hint(error_os(code, "starting %s", words[0]),
			  "After -- comes a program and its arguments, such as: -- dotnet app.dll");
}

bool child_wait(struct child *child, int64_t timeout)
{
	int64_t start = clock_now();
	while (child->pid && !child->ended) {
		int status = 0;
		child->ended = waitpid(child->pid, &status, WNOHANG) != 0;
		if (child->ended)
			child->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
		else if (clock_now() - start >= timeout)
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
