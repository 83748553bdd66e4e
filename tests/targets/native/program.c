// program STEP...: a program without .NET. It takes its steps in order, prints "done", and exits at once.
//   malloc, mmap     the calls of calls.c
//   costs            a different function leads for each of: peak bytes, peak count, live, calls, temporary, bytes
//   mixed            random calls on four threads
//   threads, fork    many threads, or child processes, that allocate
//   load LIBRARY     loads libimages.so and allocates in it; `reload LIBRARY` does so 50 times, and unloads it
//   exec             starts again, with the remaining steps
//   wait             prints "ready" and reads a line
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "calls.h"

#define MIB ((size_t)1 << 20)

static void check(bool condition)
{
	if (!condition)
		abort();
}

static void *largest_at_peak(void)
{
	return malloc(64 * MIB);
}

static void most_at_peak(void **blocks, int count)
{
	for (int i = 0; i < count; i++)
		blocks[i] = malloc(16);
}

static void largest_at_end(void)
{
	check(malloc(5 * MIB));
}

static void most_calls(void)
{
	void *blocks[2] = { 0 };
	for (int i = 0; i < 30000; i++) {
		free(blocks[i % 2]);
		blocks[i % 2] = malloc(24);
	}
	free(blocks[0]);
	free(blocks[1]);
}

static void most_temporary(void)
{
	for (int i = 0; i < 20000; i++)
		free(malloc(32));
}

static void most_bytes(void)
{
	for (int i = 0; i < 100; i++)
		free(malloc(2 * MIB));
}

static void incur_costs(void)
{
	static void *blocks[5000];
	most_at_peak(blocks, 5000);
	free(largest_at_peak());
	for (int i = 0; i < 5000; i++)
		free(blocks[i]);
	most_calls();
	most_temporary();
	most_bytes();
	largest_at_end();
}

static void *mix_calls(void *seed)
{
	void *blocks[1000] = { 0 };
	for (int i = 0; i < 50000; i++) {
		void **block = &blocks[rand_r(seed) % 1000];
		size_t size = 1 + (size_t)rand_r(seed) % 2000;
		if (i % 5 == 0) {
			*block = realloc(*block, size); // NOLINT(bugprone-suspicious-realloc-usage)
		} else {
			free(*block);
			*block = i % 5 == 1 ? calloc(size, 2) : malloc(size);
		}
	}
	return NULL;
}

static void *in_short_thread(void *seed)
{
	(void)seed;
	check(malloc(100));
	return NULL;
}

static void run_four_threads(void *(*work)(void *))
{
	pthread_t threads[4];
	unsigned seeds[4] = { 1, 2, 3, 4 };
	for (int i = 0; i < 4; i++)
		check(pthread_create(&threads[i], NULL, work, &seeds[i]) == 0);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static void in_child(void)
{
	check(malloc(32 * MIB));
}

static void between_forks(void)
{
	check(malloc(1000));
}

static void *fork_children(void *seed)
{
	(void)seed;
	for (int i = 0; i < 15; i++) {
		char *words[] = { "true", NULL };
		pid_t child = 0;
		if (i % 3 == 0) {
			check(posix_spawnp(&child, words[0], NULL, NULL, words, environ) == 0);
		} else if (!(child = fork())) {
			in_child();
			if (i % 3 == 1)
				execvp(words[0], words);
			exit(0);
		}
		between_forks();
		int status = -1;
		check(waitpid(child, &status, 0) == child && status == 0);
	}
	return NULL;
}

static void *use_library(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	check(library);
	void *(*decode)(size_t) = dlsym(library, "images_decode");
	check(decode(16 * MIB)); // line: decode
	return library;
}

/** Returns the last word that it used. */
static char **take_step(char **step, char *program)
{
	if (strcmp(*step, "malloc") == 0) {
		call_malloc_family();
	} else if (strcmp(*step, "mmap") == 0) {
		call_mmap_family();
	} else if (strcmp(*step, "costs") == 0) {
		incur_costs();
	} else if (strcmp(*step, "mixed") == 0) {
		run_four_threads(mix_calls);
	} else if (strcmp(*step, "threads") == 0) {
		for (int i = 0; i < 500; i++)
			run_four_threads(in_short_thread);
	} else if (strcmp(*step, "fork") == 0) {
		run_four_threads(fork_children);
	} else if (strcmp(*step, "load") == 0) {
		use_library(*++step);
	} else if (strcmp(*step, "reload") == 0) {
		step++;
		for (int i = 0; i < 50; i++)
			check(dlclose(use_library(*step)) == 0);
	} else if (strcmp(*step, "exec") == 0) {
		*step = program;
		execv(program, step);
		abort();
	} else {
		check(strcmp(*step, "wait") == 0 && puts("ready") >= 0 && fflush(stdout) == 0);
		for (int c = 0; c != '\n' && c != EOF;)
			c = getchar();
	}
	return step;
}

int main(int argc, char **argv)
{
	for (char **step = argv + 1; step < argv + argc; step++)
		step = take_step(step, argv[0]);
	puts("done");
	return 0;
}
