// The `check` question: which rules hold, and what broke the others.
#pragma once

#include "query/check_rules.h"
#include "query/why.h"

struct check_question {
	struct subject subject;         // without a snapshot. Its source is NULL unless it can be opened again
	const char *baseline;           // an argument that opens it, or NULL
	char **launch;                  // the command that was started, up to NULL; or NULL
	const struct why_question *why; // for RULE_NO_LEAK
	bool shows_all;                 // of a stack
};

/** Judges each rule, completes the check's answer, and gives the worst result. */
enum rule_result query_check(struct check *check, const struct check_question *question);
