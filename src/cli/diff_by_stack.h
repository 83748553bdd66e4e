// `diff --by stack`, which reads the allocations of recordings where the other groupings read heaps.
#pragma once

#include "cli/profile_input.h"

struct diff_options {
	struct time_options time;
	const char *kind;
};

MUST_USE struct error *diff_by_stack(const struct arguments *arguments, const struct diff_options *options);
