// Exits with 7 while its parent is stopped. A thread faults half a second later, if the process is still there by then.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HALF_A_SECOND 500000

static void *fault(void *page)
{
	usleep(HALF_A_SECOND);
	*(volatile char *)page = 1;
	return NULL;
}

int main(void)
{
	pid_t parent = getppid();
	kill(parent, SIGSTOP);
	if (fork() == 0) {
		usleep(3 * HALF_A_SECOND);
		_exit(kill(parent, SIGCONT));
	}
	pthread_t thread;
	pthread_create(&thread, NULL, fault, mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	return 7;
}
