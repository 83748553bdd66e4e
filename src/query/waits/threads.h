// The `threads` question: who waits for whom. The snapshot needs PART_ALL.
#pragma once

#include "query/subject.h"

struct threads_question {
	size_t top;
	bool all_frames, show_values;
	bool lacks_heap; // the snapshot has only threads and frames
};

/** Fails if the source has none, as a .gcdump has not. */
MUST_USE struct error *subject_require_threads(const struct subject *subject);

MUST_USE struct error *query_threads(const struct subject *subject, const struct threads_question *question,
				     struct answer *answer);

/** The stacks of async methods instead. It needs only the heap. */
MUST_USE struct error *query_async_calls(const struct subject *subject, const struct threads_question *question,
					 struct answer *answer);
