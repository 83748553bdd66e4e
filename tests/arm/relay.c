// The native half of tests/targets/callbacks.
#include <stdlib.h>

#define NO_TAIL_CALL() __asm__ volatile("" : : : "memory")

void relay(void (*callback)(void));
void *keep_block(size_t bytes);

/** Its frame is larger than a page. */
static __attribute__((noinline)) void pass_on(void (*callback)(void))
{
	char room[40000];
	__asm__ volatile("" : : "r"(room) : "memory");
	callback();
	NO_TAIL_CALL();
}

void relay(void (*callback)(void))
{
	pass_on(callback);
	NO_TAIL_CALL();
}

void *keep_block(size_t bytes)
{
	void *block = malloc(bytes);
	NO_TAIL_CALL();
	return block;
}
