// `diff`: what changed between two snapshots. Each is counted by itself, so only one need be in memory at a time,
// unless they have object identity.
#pragma once

#include "analysis/groups.h"
#include "query/subset.h"

struct diff_question {
	enum group_by by;
	const char *type; // a pattern, or NULL
	size_t top;
	const struct survival *survival; // of the two snapshots, or NULL
	enum object_fate only;           // it may be FATE_ANY, and counts only with a survival
	struct within_vec within;
};

/** What a diff keeps of one snapshot. */
struct diff_side {
	struct groups groups;   // the survivors are marked
	struct error *no_match; // set if the pattern means no type here, which is fine if it does on the other side
	uint32_t pid;
	int64_t taken_at;
	enum snapshot_mode mode;
	bool has_short_names; // some nested types may be named without the types around them
};

/** The snapshot needs group_by_parts(). Its warnings go to @answer. Deinitialise @side whether or not this succeeds. */
MUST_USE struct error *diff_side_init(struct diff_side *side, const struct subject *subject,
				      const struct diff_question *question, struct answer *answer);
void diff_side_deinit(struct diff_side *side);

/** @subject is that of @after, and @baseline the argument that opens @before. */
MUST_USE struct error *query_diff(struct diff_side *before, struct diff_side *after, const struct subject *subject,
				  const char *baseline, const struct diff_question *question, struct answer *answer);
