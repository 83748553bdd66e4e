#include "analysis/reference_links.h"

#include "analysis/holders.h"
#include "analysis/members.h"
#include "base/parallel.h"

#define RECENT_BITS 12

struct link {
	uint64_t field; // a type and a slot
	uint32_t to;    // a type
	bool is_used;
};
DEFINE_VEC(link_vec, struct link);

struct link_set {
	struct map field_ids, known;
	struct link_vec list;
};

static bool link_set_add(struct link_set *set, struct link link)
{
	uint32_t *id = map_entry(&set->field_ids, link.field);
	if (*id == MAP_ABSENT)
		*id = (uint32_t)set->field_ids.count;
	if (!map_add(&set->known, (uint64_t)*id << 32 | link.to))
		return false;
	link_vec_push(&set->list, link);
	return true;
}

static void link_set_deinit(struct link_set *set)
{
	map_deinit(&set->field_ids);
	map_deinit(&set->known);
	link_vec_deinit(&set->list);
}

struct survey {
	const struct snapshot *snapshot;
	const uint64_t *live;
	struct link *recent;   // for each worker, in front of its set
	uint32_t *live_counts; // for each worker, by type
	struct link_set sets[PARALLEL_MAX_WORKERS];
};

static void survey_deinit(struct survey *survey)
{
	free(survey->recent);
	free(survey->live_counts);
	for (size_t i = 0; i < PARALLEL_MAX_WORKERS; i++)
		link_set_deinit(&survey->sets[i]);
}

static struct error *survey_part(void *context, unsigned worker, size_t task)
{
	struct survey *survey = context;
	const struct snapshot *snapshot = survey->snapshot;
	const struct graph *graph = &snapshot->graph;
	struct link *recent = survey->recent + ((size_t)worker << RECENT_BITS);
	uint32_t *live_count = survey->live_counts + worker * snapshot->types.count;
	FOR_EACH_MEMBER_OF_TASK (node, survey->live, graph->node_count, task) {
		live_count[graph->type[node]]++;
		for (uint32_t edge = graph->edge_start[node], end = graph->edge_start[node + 1]; edge < end; edge++) {
			uint64_t field = (uint64_t)graph->type[node] << 32 | holder_slot_of(snapshot, node, edge);
			uint32_t to = graph->type[graph->edge_target[edge]];
			struct link *link =
				&recent[(field + ((uint64_t)to << 12)) * 0x9E3779B97F4A7C15u >> (64 - RECENT_BITS)];
			if (LIKELY(link->field == field && link->to == to && link->is_used))
				continue;
			*link = (struct link){ field, to, true };
			link_set_add(&survey->sets[worker], *link);
		}
	}
	return NULL;
}

static uint32_t *find_namesakes(const struct snapshot *snapshot)
{
	uint32_t *namesake = xcalloc(snapshot->types.count, sizeof(*namesake));
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	AUTO(u32_vec_deinit) struct u32_vec first_of_name = { 0 };
	u32_vec_reserve(&first_of_name, 1);
	for (uint32_t type = 0; type < snapshot->types.count; type++) {
		const char *text = snapshot->types.items[type].name;
		uint32_t name = string_pool_id(&names, text, strlen(text));
		if (name == first_of_name.count)
			u32_vec_push(&first_of_name, type);
		namesake[type] = first_of_name.items[name];
	}
	return namesake;
}

static void flag_types(struct type_links *links, const struct link_vec *list, size_t type_count)
{
	uint8_t *flags = links->flags = xcalloc(type_count, sizeof(*flags));
	VEC_FOR_EACH (link, list)
		if (links->namesake[link->field >> 32] == link->to)
			flags[link->to] |= LINK_CHAIN;
	VEC_FOR_EACH (link, list) {
		uint32_t from = links->namesake[link->field >> 32];
		flags[from] |= LINK_TO_ANY | (flags[link->to] & LINK_CHAIN ? LINK_TO_CHAIN : 0);
		flags[link->to] |= flags[from] & LINK_CHAIN ? LINK_FROM_CHAIN : 0;
	}
	for (size_t type = 0; type < type_count; type++)
		flags[type] = flags[links->namesake[type]];
}

static uint64_t key_of(const struct type_links *links, uint32_t from, uint32_t to)
{
	return (uint64_t)links->namesake[from] << 32 | links->namesake[to];
}

static struct error *build(void *value, const struct snapshot *snapshot, const void *argument)
{
	struct type_links *links = value;
	AUTO(survey_deinit) struct survey survey = { .snapshot = snapshot, .live = argument };
	survey.recent = xcalloc((size_t)parallel_workers() << RECENT_BITS, sizeof(*survey.recent));
	size_t type_count = snapshot->types.count;
	survey.live_counts = xcalloc(parallel_workers() * type_count, sizeof(*survey.live_counts));
	TRY(parallel_for(members_task_count(snapshot), survey_part, &survey));

	links->namesake = find_namesakes(snapshot);
	links->live_count = xcalloc(type_count, sizeof(*links->live_count));
	for (size_t i = 0; i < parallel_workers() * type_count; i++)
		links->live_count[links->namesake[i % type_count]] += survey.live_counts[i];
	AUTO(link_set_deinit) struct link_set by_name = { 0 };
	for (size_t worker = 0; worker < PARALLEL_MAX_WORKERS; worker++) {
		VEC_FOR_EACH (link, &survey.sets[worker].list) {
			if (!link_set_add(&by_name, (struct link){ link->field, links->namesake[link->to], true }))
				continue;
			uint32_t *count = map_entry(&links->field_counts, key_of(links, link->field >> 32, link->to));
			*count = *count == MAP_ABSENT ? 1 : *count + 1;
		}
	}
	flag_types(links, &by_name.list, type_count);
	return NULL;
}

static void release(void *value)
{
	struct type_links *links = value;
	free(links->namesake);
	free(links->flags);
	free(links->live_count);
	map_deinit(&links->field_counts);
}

static const struct derivation derivation = {
	"Finding which types refer to which", sizeof(struct type_links), 0, build, release,
};

struct error *type_links_init(struct type_links *links, const struct snapshot *snapshot, const uint64_t *live)
{
	return derived_init(links, &derivation, snapshot, 0, live);
}

void type_links_deinit(struct type_links *links)
{
	derived_deinit(links, &derivation);
}

uint32_t type_links_count_fields(const struct type_links *links, uint32_t from, uint32_t to)
{
	uint32_t count = map_get(&links->field_counts, key_of(links, from, to));
	return count == MAP_ABSENT ? 0 : count;
}
