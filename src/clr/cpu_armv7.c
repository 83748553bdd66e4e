#include "clr/cpu.h"

/** Only the walk of a heap meets delegates. */
uint64_t cpu_method_of_precode(struct memory *memory, uint64_t code)
{
	(void)memory, (void)code;
	return 0;
}
