#include "query/allocation_stacks.h"

#include <math.h>

#include "analysis/allocation_profile.h"
#include "query/activity_subject.h"
#include "query/stack_text.h"

#define STACKS_IN_TEXT 3
#define FRAMES_IN_TEXT 6

static const struct {
	const char *name, *key; // for --cost and in JSON
	const char *state;      // what the sum is said to be
} cost_words[COST_KIND_COUNT] = {
	[COST_LIVE_BYTES] = { "live", "live_bytes", "live" },
	[COST_LIVE_COUNT] = { NULL, "live_count", NULL },
	[COST_ALLOCATED_BYTES] = { "allocated", "allocated_bytes", "allocated" },
	[COST_ALLOCATED_COUNT] = { "count", "allocated_count", "made" },
	[COST_PEAK_BYTES] = { "peak", "peak_bytes", "live at the peak" },
	[COST_PEAK_COUNT] = { "peak-count", "peak_count", "live at the peak" },
	[COST_TEMPORARY_COUNT] = { "temporary", "temporary_count", "temporary" },
	[COST_PRIVATE_DIRTY] = { "private-dirty", "private_dirty", "private and dirty" },
	[COST_PRIVATE_CLEAN] = { "private-clean", "private_clean", "private and clean" },
	[COST_SHARED] = { "shared", "shared", "shared" },
	[COST_RESIDENT] = { "resident", "resident", "resident" },
};

struct ranked_sample {
	uint64_t cost;
	size_t sample;
};
DEFINE_VEC(ranked_sample_vec, struct ranked_sample);

struct inquiry {
	struct stack_views views;
	const struct allocations *allocations;
	const struct profile *profile;
	enum account account;
	enum cost cost;
	const char *type;
	uint64_t interval; // of the sample, if its error has a bound
	struct ranked_sample_vec ranks;
};

static void inquiry_deinit(struct inquiry *inquiry)
{
	stack_views_deinit(&inquiry->views);
	ranked_sample_vec_deinit(&inquiry->ranks);
}

const char *allocation_cost_name(enum cost cost)
{
	return cost_words[cost].name;
}

/** Of the samples from @first until @end. */
static json_t *costs_as_json(const struct profile *profile, size_t first, size_t end)
{
	json_t *costs = json_object();
	for (enum cost cost = 0; cost < COST_KIND_COUNT; cost++) {
		if (profile_has_cost(profile, cost))
			json_object_set_new(costs, cost_words[cost].key,
					    json_integer((json_int_t)profile_sum(profile, cost, first, end)));
		else if (cost_words[cost].key && !cost_is_resident(cost))
			json_object_set_new(costs, cost_words[cost].key, json_null());
	}
	return costs;
}

void answer_set_allocation_totals(struct answer *answer, const struct profile *profile)
{
	json_t *totals = costs_as_json(profile, 0, profile->samples.count), *value = NULL;
	const char *key = NULL;
	json_object_foreach(totals, key, value) answer_set(answer, key, json_incref(value));
	json_decref(totals);
}

/** Of the sum of the samples from @first until @end, whose variances add up. NAN if there is no bound. */
static double error_of(const struct inquiry *inquiry, size_t first, size_t end)
{
	double variance = 0;
	for (size_t i = first; i < end; i++)
		variance += allocation_variance(inquiry->profile, i, inquiry->cost, inquiry->interval);
	return estimate_error((double)profile_sum(inquiry->profile, inquiry->cost, first, end), variance);
}

/** NULL if there is no bound. The caller frees them. */
static double *variances_by_stack(const struct inquiry *inquiry)
{
	const struct profile *profile = inquiry->profile;
	if (!inquiry->interval)
		return NULL;
	double *variances = xcalloc(profile->stacks.count + 1, sizeof(*variances));
	for (size_t i = 0; i < profile->samples.count; i++)
		variances[profile->samples.items[i].stack] +=
			allocation_variance(profile, i, inquiry->cost, inquiry->interval);
	return variances;
}

static struct short_text amount_as_text(enum cost cost, uint64_t amount)
{
	return cost_is_count(cost) ? text_count(amount) : text_bytes(amount);
}

static uint64_t total_of(const struct inquiry *inquiry, enum cost cost)
{
	return profile_sum(inquiry->profile, cost, 0, inquiry->profile->samples.count);
}

static void say_amount(const struct inquiry *inquiry, uint64_t amount, double error)
{
	answer_say(inquiry->views.answer, STYLE_STRONG, "%s", amount_as_text(inquiry->cost, amount).text);
	if (!isnan(error))
		answer_say(inquiry->views.answer, STYLE_PLAIN, " (%s)", text_error(error).text);
}

static void say_total(const struct inquiry *inquiry)
{
	const struct allocations *allocations = inquiry->allocations;
	struct answer *answer = inquiry->views.answer;
	enum cost cost = inquiry->cost;
	bool is_count = cost_is_count(cost), is_peak = cost == COST_PEAK_BYTES || cost == COST_PEAK_COUNT;
	bool is_of_moment = cost == COST_LIVE_BYTES || cost_is_resident(cost);
	double error = error_of(inquiry, 0, inquiry->profile->samples.count);
	answer_set(answer, "error", json_error(error));
	if (allocations->activity->accounts[inquiry->account].sample_interval && inquiry->views.total)
		answer_say(answer, STYLE_STRONG, "An estimated ");
	say_amount(inquiry, inquiry->views.total, error);
	const char *noun = is_count ? " allocations" : inquiry->type ? "" : " memory";
	if (inquiry->account == ACCOUNT_MMAP && !is_count && !cost_is_resident(cost))
		noun = " address space";
	answer_say(answer, STYLE_PLAIN, "%s %s%s %s %s", is_count ? "" : " of",
		   inquiry->type ?: account_name(inquiry->account), noun,
		   is_of_moment ? "is"
		   : is_count   ? "were"
				: "was",
		   cost_words[cost].state);
	if (is_peak)
		answer_say(answer, STYLE_PLAIN, " of all %s memory, by %s", account_name(inquiry->account),
			   text_moment(allocations->peaks[inquiry->account].time).text);
	else if (allocations->has_origins && allocations->origins_at)
		answer_say(answer, STYLE_PLAIN, " in the snapshot at %s", text_moment(allocations->origins_at).text);
	else if (allocations->has_origins)
		answer_say(answer, STYLE_PLAIN, " in the snapshot");
	else if (is_of_moment)
		answer_say(answer, STYLE_PLAIN, " at %s", text_moment(allocations->range.end).text);
	answer_line(answer, STYLE_PLAIN, ".");
}

/** The innermost function is often the framework's, so this names the program's own line above it. */
static void say_costliest_line(const struct inquiry *inquiry)
{
	const struct profile *profile = inquiry->profile;
	AUTO(map_deinit) struct map indices = { 0 };
	AUTO(u64_vec_deinit) struct u64_vec costs = { 0 };
	const struct frame *best = NULL;
	uint64_t most = 0;
	VEC_FOR_EACH (rank, &inquiry->ranks) {
		const struct frame *place = stack_own_frame(profile, profile->samples.items[rank->sample].stack);
		uint32_t *index = map_entry(&indices, (uintptr_t)place);
		if (*index >= costs.count) {
			*index = (uint32_t)costs.count;
			u64_vec_push(&costs, 0);
		}
		if ((costs.items[*index] += rank->cost) > most) {
			most = costs.items[*index];
			best = place;
		}
	}
	if (!best)
		return;
	struct answer *answer = inquiry->views.answer;
	answer_say(answer, STYLE_PLAIN, "%.0f%% of that comes from ",
		   100.0 * (double)most / (double)inquiry->views.total);
	answer_say(answer, STYLE_STRONG, "%s", best->function);
	if (best->file)
		answer_say(answer, STYLE_PLAIN, " at %s:%u", frame_file_name(best), best->line);
	answer_line(answer, STYLE_PLAIN, ".");
}

static void say_other_costs(const struct inquiry *inquiry)
{
	static const enum cost of_heaps[] = { COST_LIVE_BYTES, COST_PEAK_BYTES, COST_ALLOCATED_BYTES,
					      COST_ALLOCATED_COUNT, COST_TEMPORARY_COUNT };
	static const enum cost of_mappings[] = { COST_RESIDENT, COST_PRIVATE_DIRTY, COST_PRIVATE_CLEAN, COST_SHARED,
						 COST_ALLOCATED_COUNT };
	const enum cost *costs = inquiry->account == ACCOUNT_MMAP ? of_mappings : of_heaps;
	size_t said = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(of_heaps); i++)
		if (costs[i] != inquiry->cost && profile_has_cost(inquiry->profile, costs[i]))
			answer_say(inquiry->views.answer, STYLE_FAINT, "%s%s %s",
				   said++ ? ", " : "By --cost: ", cost_words[costs[i]].name,
				   amount_as_text(costs[i], total_of(inquiry, costs[i])).text);
	if (said)
		answer_line(inquiry->views.answer, STYLE_FAINT, ".");
}

static void summarise(const struct inquiry *inquiry)
{
	const struct allocations *allocations = inquiry->allocations;
	struct answer *answer = inquiry->views.answer;
	answer_set(answer, "kind", json_text(account_name(inquiry->account)));
	answer_set(answer, "cost", json_text(cost_words[inquiry->cost].name));
	answer_set(answer, "view", json_text(stacks_view_names[inquiry->views.question->view]));
	activity_introduce(allocations->activity, &allocations->range, answer);
	activity_qualify(allocations->activity, inquiry->account, answer);
	answer_set(answer, "sample_interval",
		   json_integer((json_int_t)MIN(allocations->activity->accounts[inquiry->account].sample_interval,
						INT64_MAX)));
	answer_set(answer, "live_from", json_text(allocations->has_origins ? "snapshot" : "ticks"));
	bool has_peak = profile_has_cost(inquiry->profile, COST_PEAK_BYTES);
	answer_set(answer, "peak_seconds",
		   has_peak ? json_nanoseconds(allocations->peaks[inquiry->account].time) : json_null());
	answer_set_allocation_totals(answer, inquiry->profile);
	say_total(inquiry);
	say_costliest_line(inquiry);
	say_other_costs(inquiry);
}

static int compare_samples(const void *left, const void *right)
{
	const struct ranked_sample *a = left, *b = right;
	return COMPARE(b->cost, a->cost) ?: COMPARE(a->sample, b->sample);
}

/** Those that have none of the chosen cost come last, since they have others. */
static void rank_samples(struct inquiry *inquiry)
{
	for (size_t i = 0; i < inquiry->profile->samples.count; i++)
		ranked_sample_vec_push(&inquiry->ranks,
				       (struct ranked_sample){ profile_value(inquiry->profile, i, inquiry->cost), i });
	ranked_sample_vec_sort(&inquiry->ranks, compare_samples);
}

static void add_stacks_as_json(const struct inquiry *inquiry)
{
	const struct profile *profile = inquiry->profile;
	size_t count = MIN(inquiry->views.question->top ?: SIZE_MAX, inquiry->ranks.count);
	bool is_estimated = inquiry->allocations->activity->accounts[inquiry->account].sample_interval;
	json_t *stacks = json_array();
	for (size_t i = 0; i < count; i++) {
		size_t index = inquiry->ranks.items[i].sample;
		const struct profile_sample *sample = &profile->samples.items[index];
		json_t *stack = costs_as_json(profile, index, index + 1);
		json_object_update_new(stack, json_pack("{sb so so so}", "estimated", is_estimated, "error",
							json_error(error_of(inquiry, index, index + 1)), "type",
							json_text(sample->type), "frames",
							stack_as_json(profile, sample->stack)));
		json_array_append_new(stacks, stack);
	}
	answer_set(inquiry->views.answer, "stacks", stacks);
	if (count < inquiry->ranks.count)
		answer_set(inquiry->views.answer, "stacks_omitted",
			   json_integer((json_int_t)(inquiry->ranks.count - count)));
}

static void add_stacks_as_text(const struct inquiry *inquiry)
{
	struct answer *answer = inquiry->views.answer;
	size_t top = inquiry->views.question->top,
	       count = MIN(top ? MIN(top, STACKS_IN_TEXT) : SIZE_MAX, inquiry->ranks.count);
	for (const struct ranked_sample *rank = inquiry->ranks.items; count-- && rank->cost; rank++) {
		const struct profile_sample *sample = &inquiry->profile->samples.items[rank->sample];
		answer_blank_line(answer);
		say_amount(inquiry, rank->cost, error_of(inquiry, rank->sample, rank->sample + 1));
		answer_line(answer, STYLE_PLAIN, "%s%s from:", sample->type ? " of " : "",
			    sample->type ? type_as_text(answer, sample->type) : "");
		answer_add_stack(answer, inquiry->profile, sample->stack, top ? FRAMES_IN_TEXT : 0);
	}
}

struct type_cost {
	uint64_t cost;
	double variance;
	const char *name;
};
DEFINE_VEC(type_cost_vec, struct type_cost);

static int compare_types(const void *left, const void *right)
{
	const struct type_cost *a = left, *b = right;
	return COMPARE(b->cost, a->cost) ?: strcmp(a->name, b->name);
}

static struct type_cost_vec rank_types(const struct inquiry *inquiry)
{
	const struct profile *profile = inquiry->profile;
	struct type_cost_vec types = { 0 };
	AUTO(map_deinit) struct map places = { 0 };
	for (size_t i = 0; i < profile->samples.count; i++) {
		uint64_t cost = profile_value(profile, i, inquiry->cost);
		const char *name = profile->samples.items[i].type;
		if (!cost)
			continue;
		uint32_t *place = map_entry(&places, (uintptr_t)name);
		if (*place >= types.count) {
			*place = (uint32_t)types.count;
			type_cost_vec_push(&types, (struct type_cost){ .name = name ?: FRAME_UNRESOLVED });
		}
		types.items[*place].cost += cost;
		types.items[*place].variance += allocation_variance(profile, i, inquiry->cost, inquiry->interval);
	}
	type_cost_vec_sort(&types, compare_types);
	return types;
}

static struct error *show_types(const struct inquiry *inquiry)
{
	struct answer *answer = inquiry->views.answer;
	const struct column columns[] = {
		{ "type", NULL, COLUMN_TEXT },
		{ cost_is_count(inquiry->cost) ? "total_count" : "total_bytes", "Total",
		  call_rows_column_kind(inquiry->cost) },
		{ "error", NULL, COLUMN_REAL },
		{ NULL, inquiry->interval ? "Error" : NULL, COLUMN_TEXT },
		{ NULL, "Type", COLUMN_TEXT },
	};
	AUTO(type_cost_vec_deinit) struct type_cost_vec types = rank_types(inquiry);
	struct table *table = NULL;
	answer_blank_line(answer);
	TRY(answer_add_table(answer, &(struct table_layout){ .key = "rows", TABLE_COLUMNS(columns) }, types.count,
			     inquiry->views.question->top, &table));
	for (size_t i = 0; i < MIN(table->row_count, types.count); i++) {
		const struct type_cost *type = &types.items[i];
		double error = estimate_error((double)type->cost, type->variance);
		TABLE_SET_ROW(table, i, { .text = answer_keep(answer, type->name) }, { type->cost },
			      { .real = error_rounded(error) }, { .text = answer_keep(answer, text_error(error).text) },
			      { .text = type_as_text(answer, type->name) });
	}
	return NULL;
}

struct error *query_allocation_stacks(const struct allocations *allocations, enum account account, const char *type,
				      const struct stacks_question *question, struct answer *answer)
{
	const struct account_facts *facts = &allocations->activity->accounts[account];
	AUTO(inquiry_deinit)
	struct inquiry inquiry = {
		.allocations = allocations,
		.profile = allocations->activity->stacks,
		.account = account,
		.cost = question->cost,
		.type = type,
		.interval = facts->is_biased || cost_is_resident(question->cost) ? 0 : facts->sample_interval,
	};
	AUTO(drop_memory) double *variances = variances_by_stack(&inquiry);
	TRY(stack_views_init(&inquiry.views, inquiry.profile, variances, question, answer));
	if (!question->wants_json || !question->is_brief)
		rank_samples(&inquiry);
	summarise(&inquiry);
	if (question->wants_json && !question->is_brief)
		add_stacks_as_json(&inquiry);
	TRY(question->view == VIEW_TYPES ? show_types(&inquiry) : stack_views_show(&inquiry.views));
	if (question->view == VIEW_TOP && !question->is_brief)
		add_stacks_as_text(&inquiry);
	stack_views_suggest(&inquiry.views);
	return NULL;
}
