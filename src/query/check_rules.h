// The rules of `check`, and the worst that each has seen in the snapshots so far.
#pragma once

#include "analysis/paths.h"
#include "query/subject.h"

#define CHECK_MOST_PATHS 3

enum rule_kind {
	RULE_NO_LEAK,
	RULE_MAX_LIVE,
	RULE_MAX_COUNT,
	RULE_MAX_GROWTH,
};

/** From the best to the worst. */
enum rule_result {
	RULE_HOLDS,
	RULE_UNKNOWN,
	RULE_BROKEN,
};

struct rule {
	enum rule_kind kind;
	const char *name; // as on the command line: "--max-count Order=100"
	const char *type; // of RULE_MAX_COUNT, as --type takes it
	int64_t limit;

	bool is_measured, has_met_type;
	int64_t worst;             // objects, bytes, or their growth
	const char *type_hint;     // the names that are nearest to `type`
	struct path_search search; // of the worst snapshot, if that broke the rule. Its stacks are the check's

	// Set by query_check().
	enum rule_result result;
	const char *title;     // without a full stop
	const char *remedy;    // for RULE_UNKNOWN: the next step
	struct answer details; // the title and what explains it, as text
};
DEFINE_VEC(rule_vec, struct rule);

/** A zeroed check has no rules. */
struct check {
	struct rule_vec rules;
	struct answer *answer; // for text and warnings; the caller sets it
	struct profile *stacks;
	uint64_t baseline_bytes, live_bytes; // the second is of the latest snapshot
	unsigned snapshot_count;

	// Of a command: what is known of the moments between snapshots.
	uint64_t peak_bytes;       // of the heap, garbage included
	uint64_t unexplained_peak; // the part of it that no snapshot shows to be ordinary garbage

	// Why rules that no snapshot broke cannot pass, and the next step; or NULL.
	const char *doubt, *remedy;
};

struct rule *check_find_rule(const struct check *check, enum rule_kind kind);

/** Keeps copies of the two, unless there is a doubt already. */
void check_doubt(struct check *check, const char *doubt, const char *remedy);

/** @snapshot, like those that follow, should have PART_SLOTS. */
MUST_USE struct error *check_set_baseline(struct check *check, const struct snapshot *snapshot);

/** With PART_ORIGINS, a breach gets its stacks. */
MUST_USE struct error *check_examine(struct check *check, const struct snapshot *snapshot);

static inline bool rule_is_exceeded(const struct rule *rule)
{
	return rule->is_measured && rule->worst > rule->limit;
}

/** The live bytes above which @rule is broken, or UINT64_MAX if it is not about those. */
uint64_t check_most_live(const struct check *check, const struct rule *rule);

void check_deinit(struct check *check);
