#include "cli/allocation_input.h"

#include <inttypes.h>

#include "analysis/allocation_profile.h"
#include "query/allocation_stacks.h"

/** Without --cost, *@cost is COST_KIND_COUNT. */
static struct error *parse_allocations(const struct allocation_options *options, enum account *account, enum cost *cost)
{
	static const enum cost costs[] = {
		COST_LIVE_BYTES,      COST_PEAK_BYTES, COST_PEAK_COUNT,    COST_ALLOCATED_BYTES, COST_ALLOCATED_COUNT,
		COST_TEMPORARY_COUNT, COST_RESIDENT,   COST_PRIVATE_DIRTY, COST_PRIVATE_CLEAN,   COST_SHARED,
	};
	const char *names[ARRAY_LENGTH(costs)];
	for (size_t i = 0; i < ARRAY_LENGTH(costs); i++)
		names[i] = allocation_cost_name(costs[i]);
	unsigned chosen = 0;
	TRY(arguments_choose("--cost", options->cost, names, ARRAY_LENGTH(names), &chosen));
	TRY(account_parse(options->kind, options->type, account));
	*cost = options->cost ? costs[chosen] : COST_KIND_COUNT;
	if (!cost_is_resident(*cost))
		return NULL;
	if (*account != ACCOUNT_MMAP && *account != ACCOUNT_COUNT)
		return error_usage("--cost %s is for --kind mmap", names[chosen]);
	*account = ACCOUNT_MMAP;
	return NULL;
}

struct error *allocation_options_parse(const struct allocation_options *options, struct time_range *range,
				       enum profile_kind *kind)
{
	const char *const kinds[] = { account_name(ACCOUNT_MANAGED), account_name(ACCOUNT_MALLOC),
				      account_name(ACCOUNT_MMAP), "cpu" };
	unsigned chosen = 0;
	TRY(arguments_choose("--kind", options->kind, kinds, ARRAY_LENGTH(kinds), &chosen));
	TRY(time_options_parse(&options->time, range));
	bool is_of_time = chosen == ACCOUNT_COUNT || options->time.wall;
	bool is_of_allocations = (options->kind && chosen != ACCOUNT_COUNT) || options->cost || options->type;
	if (is_of_time && is_of_allocations)
		return error_usage(chosen == ACCOUNT_COUNT ? "--cost and --type are for allocations, not for --kind cpu"
							   : "--wall is for --kind cpu, not for allocations");
	*kind = is_of_time ? PROFILE_OF_TIME : is_of_allocations ? PROFILE_OF_ALLOCATIONS : PROFILE_OF_SOURCE;
	return is_of_allocations ? parse_allocations(options, &(enum account){ 0 }, &(enum cost){ 0 }) : NULL;
}

static struct error *make_request(const struct allocation_options *options, struct allocations_request *request,
				  enum cost *cost)
{
	struct time_range range = { 0 };
	TRY(time_options_parse(&options->time, &range));
	*request = (struct allocations_request){ .from = range.from, .to = range.to, .estimates_untracked = true };
	return parse_allocations(options, &request->account, cost);
}

struct error *allocation_options_aspect(const struct allocation_options *options, char **ret)
{
	struct allocations_request request = { 0 };
	enum cost cost = 0;
	TRY(make_request(options, &request, &cost));
	bool is_of_live = !options->cost || cost == COST_LIVE_BYTES;
	*ret = xasprintf("account %d, %" PRId64 " to %" PRId64 ", live %d, type %s", request.account,
			 options->time.from ? request.from : -1, request.to, is_of_live, options->type ?: "");
	return NULL;
}

struct error *allocation_input_cost(const struct allocation_input *input, const char *name,
				    const struct allocation_options *options, enum cost *ret)
{
	const struct activity *activity = input->allocations.activity;
	TRY(parse_allocations(options, &(enum account){ 0 }, ret));
	if (!options->cost)
		*ret = allocation_default_cost(activity, input->account);
	if (profile_has_cost(input->profile, *ret))
		return NULL;
	TRY(activity_need_lifetimes(activity, name, input->account));
	return error_hint(error_unsupported("%s has the stacks of its live objects, and no others", name),
			  "Leave out --cost, or ask the recording that the snapshot is from.");
}

struct error *allocation_input_load(struct allocation_input *input, struct source *source,
				    const struct allocation_options *options)
{
	struct allocations_request request = { 0 };
	TRY(make_request(options, &request, &input->cost));
	bool is_of_live = !options->cost || input->cost == COST_LIVE_BYTES;
	bool has_times = options->time.from || options->time.to;
	request.uses_origins = is_of_live && (source_names_snapshot(source) || (options->type && !has_times));
	TRY(allocations_load(&input->allocations, source, &request));
	input->account = request.account;
	if (options->type)
		TRY(allocations_keep_type(&input->allocations, options->type));
	input->profile = allocation_profile(&input->allocations, input->account);
	return allocation_input_cost(input, source_argument(source), options, &input->cost);
}

void allocation_input_deinit(struct allocation_input *input)
{
	allocations_deinit(&input->allocations);
}
