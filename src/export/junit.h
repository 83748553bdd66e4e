// A JUnit XML report, as CI servers show it: one suite, with a case for each thing that was checked.
#pragma once

#include "query/answer.h"

enum junit_outcome {
	JUNIT_PASSED,
	JUNIT_FAILURE,
	JUNIT_ERROR,
};

/** Its text may hold any byte. */
struct junit_case {
	const char *name;
	enum junit_outcome outcome;
	const char *message;
	const struct answer *details; // or NULL
};

struct junit_suite {
	const char *name;
	int64_t duration;
	const struct junit_case *cases;
	size_t case_count;
	const struct text_vec *warnings;
};

/** An older file at @path is replaced only by a complete one. */
MUST_USE struct error *junit_write(const struct junit_suite *suite, const char *path);
