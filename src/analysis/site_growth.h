// Which code holds more and more memory, by the ticks of an activity. The sites of one cause count together.
#pragma once

#include "analysis/site_history.h"

enum site_verdict {
	SITE_LEAKS,
	SITE_UNDECIDED,      // as TREND_UNDECIDED
	SITE_NOT_RESIDENT,   // native memory that grows like a leak while resident memory does not
	SITE_MAY_BE_GARBAGE, // objects that grow like a leak, but that no GC has shown to be alive
};

struct site_grower {
	enum site_verdict verdict;
	uint32_t site;  // the one that grew most
	uint32_t cause; // the part of its stack from the frame to blame outwards
	bool is_runtimes;
	struct trend trend;
};
DEFINE_VEC(site_grower_vec, struct site_grower);

/** Lists those of malloc and mmap, and @with_managed those of the GC heap. */
void site_growers_find(const struct site_history *history, const struct activity *activity, bool with_managed,
		       struct site_grower_vec *ret);

/** What the runtime has taken from malloc for itself. */
struct trend site_growth_of_runtime(const struct site_history *history, const struct activity *activity);
