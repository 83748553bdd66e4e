#include "query/check_rules.h"

#include "analysis/allocations.h"
#include "analysis/type_name.h"
#include "base/big_array.h"
#include "base/bitset.h"

#define MOST_HOLDERS (1 << 19)

struct rule *check_find_rule(const struct check *check, enum rule_kind kind)
{
	VEC_FOR_EACH (rule, &check->rules)
		if (rule->kind == kind)
			return rule;
	return NULL;
}

void check_doubt(struct check *check, const char *doubt, const char *remedy)
{
	if (check->doubt)
		return;
	check->doubt = answer_keep(check->answer, doubt);
	check->remedy = answer_keep(check->answer, remedy);
}

/** Adds the live objects of each type to @counts, unless that is NULL. */
static struct error *count_live(const struct snapshot *snapshot, uint64_t *counts, uint64_t *bytes)
{
	AUTO(drop_big_array) uint64_t *live = NULL;
	TRY(snapshot_mark_live(snapshot, &live));
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
		if (!bitset_has(live, node))
			continue;
		*bytes += snapshot_size_of(snapshot, node);
		if (counts)
			counts[snapshot->graph.type[node]] += snapshot_weight_of(snapshot, node);
	}
	return NULL;
}

struct error *check_set_baseline(struct check *check, const struct snapshot *snapshot)
{
	struct path_search *search = &check_find_rule(check, RULE_MAX_GROWTH)->search;
	answer_warn_of(check->answer, snapshot, "baseline");
	TRY(count_live(snapshot, NULL, &check->baseline_bytes));
	search->tree.limit = MOST_HOLDERS;
	return path_search_set_baseline(search, snapshot, NULL);
}

static int64_t count_type(struct check *check, struct rule *rule, const struct snapshot *snapshot,
			  const uint64_t *counts)
{
	AUTO(drop_memory) bool *is_wanted = NULL;
	AUTO(drop_error) struct error *no_match = type_pattern_select(snapshot, rule->type, &is_wanted);
	if (no_match) {
		rule->type_hint = answer_keep(check->answer, no_match->hint ?: "");
		return 0;
	}
	rule->has_met_type = true;
	uint64_t count = 0;
	for (size_t type = 0; type < snapshot->types.count; type++)
		count += is_wanted[type] ? counts[type] : 0;
	return (int64_t)count;
}

static struct error *explain(struct check *check, struct rule *rule, const struct snapshot *snapshot)
{
	struct path_search *search = &rule->search;
	AUTO(drop_memory) bool *is_wanted = type_pattern_match(snapshot, rule->type);
	search->stack_count = CHECK_MOST_PATHS;
	search->tree.limit = rule->type ? 0 : MOST_HOLDERS;
	TRY(path_search_run(search, snapshot, is_wanted, NULL));
	answer_warn_of_missing(check->answer, snapshot, MISSING_FIELDS);
	check->stacks = check->stacks ?: profile_create((enum cost[]){ COST_LIVE_BYTES }, 0);
	AUTO(stack_copier_deinit)
	struct stack_copier copier = { .from = snapshot->origins.stacks, .to = check->stacks };
	for (uint32_t i = 0; i < MIN(search->end_count, CHECK_MOST_PATHS); i++)
		search->ends[i].stack = stack_copier_copy(&copier, search->ends[i].stack);
	return NULL;
}

struct error *check_examine(struct check *check, const struct snapshot *snapshot)
{
	AUTO(drop_memory) uint64_t *counts = xcalloc(snapshot->types.count + 1, sizeof(*counts));
	uint64_t bytes = 0;
	TRY(count_live(snapshot, counts, &bytes));
	answer_warn_of(check->answer, snapshot, NULL);
	if (snapshot_is_unsound(snapshot))
		check_doubt(check, "many references of a snapshot lead nowhere, so live objects are missing from it",
			    "Take another snapshot, best with `heapwhy snapshot` of the running process.");
	check->snapshot_count++;
	check->live_bytes = bytes;
	VEC_FOR_EACH (rule, &check->rules) {
		if (rule->kind == RULE_NO_LEAK)
			continue;
		int64_t value = rule->kind == RULE_MAX_COUNT  ? count_type(check, rule, snapshot, counts)
				: rule->kind == RULE_MAX_LIVE ? (int64_t)bytes
							      : (int64_t)(bytes - check->baseline_bytes);
		if (rule->is_measured && value <= rule->worst)
			continue;
		rule->is_measured = true;
		rule->worst = value;
		if (rule_is_exceeded(rule))
			TRY(explain(check, rule, snapshot));
	}
	return NULL;
}

uint64_t check_most_live(const struct check *check, const struct rule *rule)
{
	if (rule->kind == RULE_MAX_GROWTH)
		return check->baseline_bytes + (uint64_t)rule->limit;
	return rule->kind == RULE_MAX_LIVE ? (uint64_t)rule->limit : UINT64_MAX;
}

void check_deinit(struct check *check)
{
	VEC_FOR_EACH (rule, &check->rules) {
		path_search_deinit(&rule->search);
		answer_deinit(&rule->details);
	}
	rule_vec_deinit(&check->rules);
	profile_destroy(TAKE(check->stacks));
}
