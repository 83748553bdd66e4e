// A native program that does what few do.: it awaits a signal, allocates on hundreds of threads, or hosts .NET after a
// fork or before an exec.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WELL 7
#define THREADS 500
#define ROUNDS 10000

static pthread_barrier_t together;

static void *allocate_in_crowd(void *unused)
{
	pthread_barrier_wait(&together);
	for (int i = 0; i < ROUNDS; i++) {
		void *volatile block = malloc(1);
		void *grown = realloc(block, 100);
		free(grown ? grown : block);
	}
	return unused;
}

static int crowd(void)
{
	pthread_t threads[THREADS];
	pthread_barrier_init(&together, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, allocate_in_crowd, NULL) != 0)
			return 1;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return WELL;
}

/** The kernel gives the signal to any thread that does not block it. */
static int await_signal(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	kill(getpid(), SIGRTMIN);
	return sigwaitinfo(&set, NULL) == SIGRTMIN ? WELL : 1;
}

/** @words are the path of libhostfxr.so, that of dotnet, and an assembly. */
static int run_dotnet(char **words)
{
	int (*run)(int, char **) = dlsym(dlopen(words[0], RTLD_NOW), "hostfxr_main");
	return run(2, words + 1);
}

static int run_dotnet_in_a_child(char **words)
{
	if (fork() == 0)
		exit(run_dotnet(words));
	int status = 0;
	wait(&status);
	return status == 0 ? WELL : 1;
}

int main(int count, char **words)
{
	if (count == 1)
		return await_signal();
	if (strcmp(words[1], "crowd") == 0)
		return crowd();
	if (strcmp(words[1], "fork") == 0)
		return run_dotnet_in_a_child(words + 2);
	run_dotnet(words + 2);
	return execlp("cat", "cat", NULL);
}
