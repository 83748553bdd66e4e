// What --within and --only narrow a question to. Zeroed, it is the whole heap.
#pragma once

#include "analysis/grouping.h"
#include "query/object_fates.h"
#include "query/subject.h"

struct subset {
	struct within_vec within; // all must hold

	// With --only. The dead are objects of the baseline, and the others of the source.
	const struct survival *survival;
	enum object_fate only;
	const char *source, *baseline; // the arguments
};

/** The graph_parts that the groups of @subset need. */
unsigned subset_parts(const struct subset *subset);

/** The members of @subset among @types, which is as for members_create(). NULL if nothing narrows the heap. */
MUST_USE struct error *subset_find_members(const struct subset *subset, const struct snapshot *snapshot,
					   const bool *types, uint64_t **ret);

/** Sets the JSON keys `within` and `only`, where they apply. */
void subset_label(const struct subset *subset, struct answer *answer);

/** "live", "new", "surviving" or "dead". */
const char *subset_adjective(const struct subset *subset);

/** "Order" or "Order in namespace Shop", from the pattern @type and the groups. NULL if there is neither. */
const char *subset_describe(const struct subset *subset, const char *type, struct answer *answer);

/** Ends @answer with @command on the same subset, and on the pattern @type unless that is NULL. */
void subset_suggest(const struct subset *subset, const struct subject *subject, const char *command, const char *type,
		    struct answer *answer);
