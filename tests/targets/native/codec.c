// A library that leaks in known ways, and in others only seems to. With -DPROGRAM it is a program of its own:
// codec SECONDS [leak]
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define BLOCK ((size_t)32 * 1024)
#define WARM_BLOCKS 150

static void *volatile last;

static void *filled_alloc(size_t size)
{
	last = malloc(size);
	return memset(last, 1, size);
}

void codec_decode(void)
{
	last = filled_alloc(BLOCK); // line: decode
}

/** So large that malloc maps each one. */
void codec_decode_large(void)
{
	last = filled_alloc(10 * BLOCK); // line: large
}

void codec_map_frame(void)
{
	last = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); // line: map
	memset(last, 1, BLOCK);
}

void *codec_open(void)
{
	return last = filled_alloc(BLOCK);
}

void codec_churn(void)
{
	static void *ring[16];
	static unsigned next;
	free(ring[next % 16]);
	ring[next++ % 16] = filled_alloc(BLOCK);
}

void codec_warm_up(void)
{
	static unsigned count;
	if (count++ < WARM_BLOCKS)
		last = filled_alloc(BLOCK);
}

/** Frees through a pointer that its first call puts on the heap, where hooks that come later do not find it. */
void codec_recycle(void)
{
	static void (*volatile * release)(void *);
	static void *blocks[64];
	static unsigned random;
	if (!release) {
		release = malloc(sizeof(*release));
		*release = free;
	}
	// At ever new addresses, since an address that is handed out again shows that it was freed.
	random = random * 1103515245 + 12345;
	void **block = &blocks[(random >> 24) % 64];
	(*release)(*block);
	*block = filled_alloc(BLOCK / 2 + (random >> 8) % BLOCK);
}

#ifdef PROGRAM
int main(int argc, char **argv)
{
	// It goes by the clock, so that a busy machine does not change the rate.
	struct timespec due;
	clock_gettime(CLOCK_MONOTONIC, &due);
	for (long steps = strtol(argv[1], NULL, 10) * 100 + 50; steps--;) {
		codec_churn();
		codec_warm_up();
		if (argc > 2)
			codec_decode();
		due.tv_nsec += 10000000;
		due.tv_sec += due.tv_nsec / 1000000000;
		due.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
	}
	return 3;
}
#endif
