// as-user ID COMMAND...: does what a container engine does for USER, in an image that has no tool for it.
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int count, char **arguments)
{
	if (count < 3)
		return 2;
	unsigned id = (unsigned)strtoul(arguments[1], NULL, 10);
	// A change of user clears the signal that ends it with its parent.
	if (setgroups(0, NULL) == 0 && setgid(id) == 0 && setuid(id) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
		execv(arguments[2], arguments + 2);
	perror("as-user");
	return 1;
}
