// The `why` question: a diagnosis in a few sentences.
#pragma once

#include "analysis/diagnosis.h"
#include "query/subject.h"

struct why_question {
	const struct history *history;
	const struct diagnosis *diagnosis;
	struct subject subject; // without a snapshot. Its source opens the last one again, or is NULL if it is gone
	const char *baseline;   // an argument that opens the first, or NULL
	bool is_watched;        // the source is a live process, and all snapshots were taken of it just now
	int64_t paused, longest_pause; // what taking snapshots just now cost the target
	unsigned stop_count;
	char **launch;    // the command that was started, up to NULL; or NULL
	bool shows_all;   // of a stack
	size_t available; // how many snapshots the history's were chosen from
};

void query_why(const struct why_question *question, struct answer *answer);
