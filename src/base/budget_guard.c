#include "base/budget_guard.h"

static _Thread_local struct budget_guard *current;

void budget_guard_set(struct budget_guard *guard)
{
	current = guard;
}

struct budget_guard *budget_guard_current(void)
{
	return current;
}
