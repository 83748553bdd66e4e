#include "cli/watch_child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "process/descriptors.h"
#include "source/source.h"

pid_t watch_child_fork(const int *kept, size_t count)
{
	// While it is ignored, the kernel throws exit codes away.
	signal(SIGCHLD, SIG_DFL);
	pid_t watch = getpid(), child = fork();
	if (child)
		return child;
	// The terminal and its signals are the watch's, which passes each on once.
	setsid();
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	descriptors_close_all_but(STDERR_FILENO + 1, kept, count);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != watch)
		_exit(EXIT_FAILURE);
	source_fit_to_machine();
	return 0;
}

void *watch_child_share(size_t size)
{
	void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return shared == MAP_FAILED ? NULL : shared;
}
