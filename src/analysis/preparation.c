#include "analysis/preparation.h"

#include "analysis/groups.h"
#include "analysis/merged_dominators.h"
#include "analysis/path_index.h"
#include "analysis/reference_links.h"
#include "analysis/referrers.h"
#include "analysis/survival.h"
#include "base/big_array.h"

static struct error *prepare_groups(const struct snapshot *snapshot, enum group_by by)
{
	AUTO(groups_deinit) struct groups groups = { 0 };
	return groups_init(&groups, snapshot, &(struct group_request){ .by = by });
}

static struct error *prepare_types(const struct snapshot *snapshot)
{
	return prepare_groups(snapshot, GROUP_BY_TYPE);
}

static struct error *prepare_paths(const struct snapshot *snapshot)
{
	AUTO(path_index_deinit) struct path_index index = { 0 };
	return path_index_init(&index, snapshot, NULL);
}

static struct error *prepare_live(const struct snapshot *snapshot)
{
	AUTO(drop_big_array) uint64_t *live = NULL;
	return snapshot_mark_live(snapshot, &live);
}

static struct error *prepare_all_groups(const struct snapshot *snapshot)
{
	for (enum group_by by = 0; by < GROUP_BY_COUNT; by++)
		TRY(prepare_groups(snapshot, by));
	return NULL;
}

static struct error *prepare_dominators(const struct snapshot *snapshot)
{
	AUTO(merged_dominators_deinit) struct merged_dominators merged = { 0 };
	return merged_dominators_init(&merged, snapshot, true);
}

static struct error *prepare_referrers(const struct snapshot *snapshot)
{
	AUTO(referrers_deinit) struct referrers referrers = { 0 };
	AUTO(type_links_deinit) struct type_links links = { 0 };
	AUTO(drop_big_array) uint64_t *live = NULL;
	TRY(snapshot_mark_live(snapshot, &live));
	TRY(type_links_init(&links, snapshot, live));
	return referrers_init(&referrers, snapshot);
}

static struct error *(*const steps[])(const struct snapshot *snapshot) = {
	prepare_types, prepare_paths, prepare_live, prepare_all_groups, prepare_dominators, prepare_referrers,
};

const unsigned preparation_step_count = ARRAY_LENGTH(steps);

struct error *prepare_step(const struct snapshot *snapshot, unsigned step)
{
	return steps[step](snapshot);
}

struct error *prepare_comparison(const struct snapshot *before, const struct snapshot *after)
{
	AUTO(survival_deinit) struct survival survival = { 0 };
	if (identity_is_shared(&before->identity, &after->identity))
		TRY(survival_init(&survival, before, after));
	AUTO(path_index_deinit) struct path_index index = { 0 };
	return path_index_init(&index, after, before);
}
