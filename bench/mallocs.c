// Little else but malloc() and free(), of mixed sizes and lifetimes, from 64 stacks that are about 25 frames deep.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define KEPT 100000
#define CALLS_PER_DESCENT 16
#define DEPTH 18
#define FORKS 6

static void *kept[KEPT];
static uint64_t state = 1;

static uint32_t draw(void)
{
	state = state * 6364136223846793005u + 1442695040888963407u;
	return (uint32_t)(state >> 33);
}

// NOLINTNEXTLINE(misc-no-recursion): the stack is the point
static __attribute__((noinline)) void descend(unsigned depth)
{
	if (!depth) {
		for (unsigned i = 0; i < CALLS_PER_DESCENT; i++) {
			void **slot = &kept[draw() % (i % 4 ? 16 : KEPT)];
			free(*slot);
			*slot = malloc(16 + draw() % 500);
		}
	} else if (depth <= FORKS && draw() % 2) {
		descend(depth - 1);
		__asm__ volatile("nop");
	} else {
		descend(depth - 1);
	}
	__asm__ volatile("");
}

int main(int count, char **words)
{
	long calls = count > 1 ? strtol(words[1], NULL, 10) : 0;
	for (long done = 0; done < calls; done += CALLS_PER_DESCENT)
		descend(DEPTH);
	return puts("done") < 0;
}
