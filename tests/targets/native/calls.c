// One function for each way to get native memory, in known amounts. It is a library, for program.c and for C#.
// Blocks are far larger than the distance between samples, so that a sampled recording has every one of them.
#include "calls.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static void *keep(void *memory)
{
	if (!memory || memory == MAP_FAILED)
		abort();
	return memory;
}

static void by_malloc(void)
{
	keep(malloc(16 * MIB + 1)); // line: malloc
}

static void by_calloc(void)
{
	keep(calloc(17, MIB));
}

static void *before_realloc(void)
{
	return keep(malloc(15 * MIB));
}

static void by_realloc(void)
{
	keep(realloc(before_realloc(), 18 * MIB));
}

static void by_reallocarray(void)
{
	keep(reallocarray(NULL, 19, MIB));
}

static void by_posix_memalign(void)
{
	void *memory = NULL;
	keep(posix_memalign(&memory, 256, 20 * MIB) ? NULL : memory);
}

static void by_aligned_alloc(void)
{
	keep(aligned_alloc(256, 21 * MIB));
}

static void by_memalign(void)
{
	keep(memalign(256, 22 * MIB));
}

static void by_valloc(void)
{
	keep(valloc(23 * MIB));
}

static void by_strndup(void)
{
	char *text = keep(malloc(16 * MIB));
	memset(text, 'x', 16 * MIB);
	keep(strndup(text, 16 * MIB - 1));
	free(text);
}

static void in_vain(void)
{
	volatile size_t too_much = (size_t)-1 / 16 * 15;
	if (malloc(too_much) || mmap(NULL, too_much, READ_WRITE, ANONYMOUS, -1, 0) != MAP_FAILED)
		abort();
}

void call_malloc_family(void)
{
	by_malloc();
	by_calloc();
	by_realloc();
	by_reallocarray();
	by_posix_memalign();
	by_aligned_alloc();
	by_memalign();
	by_valloc();
	by_strndup();
	in_vain();
}

/** Huge pages would make more resident than is written. */
static char *write_to(char *memory, size_t size, size_t written)
{
	madvise(keep(memory), size, MADV_NOHUGEPAGE);
	return memset(memory, 1, written);
}

static void by_mmap(void)
{
	write_to(mmap(NULL, 8 * MIB, READ_WRITE, ANONYMOUS, -1, 0), 8 * MIB, 3 * MIB); // line: mmap
}

static void half_unmapped(void)
{
	char *memory = write_to(mmap(NULL, 4 * MIB, READ_WRITE, ANONYMOUS, -1, 0), 4 * MIB, 4 * MIB);
	munmap(memory + MIB, 2 * MIB);
}

static void *before_mremap(void)
{
	return write_to(mmap(NULL, MIB, READ_WRITE, ANONYMOUS, -1, 0), MIB, MIB);
}

static void by_mremap(void)
{
	keep(mremap(before_mremap(), MIB, 6 * MIB, MREMAP_MAYMOVE));
}

static char *reserving(void)
{
	return keep(mmap(NULL, (sizeof(void *) == 8 ? 4096 : 256) * MIB, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0));
}

static void by_mprotect(void)
{
	char *memory = reserving() + 100 * MIB;
	write_to(mprotect(memory, 5 * MIB, READ_WRITE) ? NULL : memory, 5 * MIB, 2 * MIB);
}

static void by_sbrk(void)
{
	size_t page = (size_t)getpagesize();
	keep(sbrk((intptr_t)(-(size_t)sbrk(0) % page)));
	write_to(sbrk(3 * MIB), 3 * MIB, MIB);
	keep(sbrk(-(intptr_t)MIB));
}

static void read_through(const volatile char *memory, size_t size)
{
	for (size_t at = 0; at < size; at += 4096)
		(void)memory[at];
}

static void of_a_file(void)
{
	char path[] = "/tmp/heapwhy-target-XXXXXX";
	int fd = mkstemp(path);
	if (unlink(path) || ftruncate(fd, 3 * MIB))
		abort();
	char *memory = keep(mmap(NULL, 3 * MIB, READ_WRITE, MAP_PRIVATE, fd, 0));
	read_through(memory, 3 * MIB);
	memset(memory, 1, MIB);
	close(fd);
}

static void mapped_twice(void)
{
	int fd = memfd_create("twice", 0);
	if (ftruncate(fd, MIB))
		abort();
	for (int i = 0; i < 2; i++)
		memset(keep(mmap(NULL, MIB, READ_WRITE, MAP_SHARED, fd, 0)), 1, MIB);
	close(fd);
}

void call_mmap_family(void)
{
	by_mmap();
	half_unmapped();
	by_mremap();
	by_mprotect();
	by_sbrk();
	of_a_file();
	mapped_twice();
}

void call_plugin(size_t bytes)
{
	void *(*decode)(size_t) = keep(dlsym(keep(dlopen("libimages.so", RTLD_LAZY)), "images_decode"));
	if (bytes)
		keep(decode(bytes));
}
