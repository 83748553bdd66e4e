#include "query/stack_diff.h"

#include <math.h>

#include "query/activity_subject.h"
#include "query/stack_text.h"

#define FRAMES_IN_TEXT 8

struct holding {
	int64_t bytes, count;
};

struct site_diff {
	uint32_t site;
	struct holding before, after;
};
DEFINE_VEC(site_diff_vec, struct site_diff);

struct comparison {
	const struct activity *activity;
	const struct stack_diff_question *question;
	struct account_facts before, after;
	struct site_diff_vec sites;
	struct site_diff all;
};

static void comparison_deinit(struct comparison *comparison)
{
	site_diff_vec_deinit(&comparison->sites);
}

static int64_t bytes_change(const struct site_diff *diff)
{
	return diff->after.bytes - diff->before.bytes;
}

static int64_t count_change(const struct site_diff *diff)
{
	return diff->after.count - diff->before.count;
}

static void add_holding(struct holding *holding, const struct stack_diff_question *question, const int64_t *values)
{
	int64_t bytes =
		question->of_allocated ? values[MEASURE_ALLOCATED_BYTES] : measures_held(question->account, values);
	holding->bytes += MAX(bytes, 0);
	holding->count += whole_count(values[question->of_allocated ? MEASURE_ALLOCATED_COUNT : MEASURE_LIVE_COUNT]);
}

static struct site_diff *diff_at(struct site_diff_vec *sites, uint32_t site)
{
	while (sites->count <= site)
		site_diff_vec_push(sites, (struct site_diff){ .site = (uint32_t)sites->count });
	return &sites->items[site];
}

static void match_sites(struct comparison *comparison, struct allocations *before, struct allocations *after)
{
	enum account account = comparison->question->account;
	struct site_diff_vec *sites = &comparison->sites;
	VEC_FOR_EACH (totals, &after->sites)
		if (after->activity->sites.items[totals->site].account == account)
			add_holding(&diff_at(sites, totals->site)->after, comparison->question, totals->values);
	AUTO(stack_copier_deinit)
	struct stack_copier copier = { .from = before->activity->stacks, .to = after->activity->stacks };
	VEC_FOR_EACH (totals, &before->sites) {
		const struct site *site = &before->activity->sites.items[totals->site];
		if (site->account != account)
			continue;
		uint32_t same = activity_add_site(after->activity, account, stack_copier_copy(&copier, site->stack),
						  site->type);
		add_holding(&diff_at(sites, same)->before, comparison->question, totals->values);
	}
	size_t kept = 0;
	struct site_diff *all = &comparison->all;
	VEC_FOR_EACH (diff, sites) {
		all->before = (struct holding){ all->before.bytes + diff->before.bytes,
						all->before.count + diff->before.count };
		all->after =
			(struct holding){ all->after.bytes + diff->after.bytes, all->after.count + diff->after.count };
		if (bytes_change(diff) || count_change(diff))
			sites->items[kept++] = *diff;
	}
	sites->count = kept;
}

/** Relative to the change. It takes the two estimates as independent, which overstates it if they share samples. */
static double error_of(const struct comparison *comparison, const struct site_diff *diff)
{
	uint64_t interval = MAX(comparison->before.sample_interval, comparison->after.sample_interval);
	double both = (double)diff->before.bytes + (double)diff->after.bytes;
	if (comparison->before.is_biased || comparison->after.is_biased || !bytes_change(diff))
		return NAN;
	double variance = sampling_variance(both, (double)diff->before.count + (double)diff->after.count, interval);
	return estimate_error(both, variance) * both / (double)llabs(bytes_change(diff));
}

static int compare_growth(const void *left, const void *right)
{
	const struct site_diff *a = left, *b = right;
	return COMPARE(bytes_change(b), bytes_change(a)) ?: COMPARE(a->site, b->site);
}

static int compare_magnitude(const void *left, const void *right)
{
	return COMPARE(llabs(bytes_change(right)), llabs(bytes_change(left))) ?: compare_growth(left, right);
}

static json_t *diff_as_json(const struct comparison *comparison, const struct site_diff *diff)
{
	return json_pack("{sI sI sI sI so}", "count_change", (json_int_t)count_change(diff), "bytes_change",
			 (json_int_t)bytes_change(diff), "count", (json_int_t)diff->after.count, "bytes",
			 (json_int_t)diff->after.bytes, "error", json_error(error_of(comparison, diff)));
}

/** As in any diff, --top keeps the largest changes either way; of those, growth comes first. */
static struct error *add_rows(struct comparison *comparison, struct answer *answer)
{
	const struct activity *activity = comparison->activity;
	struct site_diff_vec *sites = &comparison->sites;
	bool has_errors = !isnan(error_of(comparison, &(struct site_diff){ .after.bytes = 1 }));
	const struct column columns[] = {
		{ NULL, has_errors ? "Error" : NULL, COLUMN_TEXT },
		{ "name", "Allocated by", COLUMN_TEXT },
		{ "type", NULL, COLUMN_TEXT },
		{ "count_change", "Count", COLUMN_COUNT_CHANGE },
		{ "bytes_change", "Size", COLUMN_BYTES_CHANGE },
		{ "count", "Count now", COLUMN_COUNT },
		{ "bytes", "Size now", COLUMN_BYTES },
		{ "error", NULL, COLUMN_REAL },
		{ NULL, comparison->question->account == ACCOUNT_MANAGED ? "Type" : NULL, COLUMN_TEXT },
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ TABLE_COLUMNS(columns) }, sites->count,
			     comparison->question->top, &table));
	site_diff_vec_sort(sites, compare_magnitude);
	sites->count = table->row_count;
	site_diff_vec_sort(sites, compare_growth);
	json_t *rows = json_array();
	VEC_FOR_EACH (diff, sites) {
		const struct site *site = &activity->sites.items[diff->site];
		const char *name = frame_as_text(answer, stack_own_frame(activity->stacks, site->stack));
		const char *type = *site->type ? site->type : NULL;
		double error = error_of(comparison, diff);
		TABLE_SET_ROW(table, diff - sites->items, { .text = answer_keep(answer, text_error(error).text) },
			      { .text = name }, { .text = type }, { count_change(diff) }, { bytes_change(diff) },
			      { diff->after.count }, { diff->after.bytes }, { .real = error },
			      { .text = type_as_text(answer, site->type) });
		json_t *row = json_pack("{so so}", "name", json_text(name), "type", json_text(type));
		json_object_update_new(row, diff_as_json(comparison, diff));
		json_object_set_new(row, "frames", stack_as_json(activity->stacks, site->stack));
		json_array_append_new(rows, row);
	}
	answer_set(answer, "rows", rows);
	if (table->omitted)
		answer_set(answer, "rows_omitted", json_integer((json_int_t)table->omitted));
	return NULL;
}

static void summarise(const struct comparison *comparison, struct answer *answer)
{
	const struct stack_diff_question *question = comparison->question;
	const struct site_diff *all = &comparison->all;
	bool is_estimated = comparison->before.sample_interval || comparison->after.sample_interval;
	double error = error_of(comparison, all);
	const char *cost = question->of_allocated              ? "allocated"
			   : question->account == ACCOUNT_MMAP ? "resident"
							       : "live";
	answer_set(answer, "cost", json_text(cost));
	answer_set(answer, "by", json_text("stack"));
	answer_set(answer, "kind", json_text(account_name(question->account)));
	answer_set(answer, "estimated", json_boolean(is_estimated));
	answer_set(answer, "live_from", json_text(question->of_snapshots ? "snapshot" : "ticks"));
	json_object_update_new(answer->json, diff_as_json(comparison, all));
	answer_say(answer, STYLE_STRONG, "%s%s", is_estimated ? "An estimated " : "",
		   text_bytes_change(bytes_change(all)).text);
	if (!isnan(error))
		answer_say(answer, STYLE_PLAIN, " (%s)", text_error(error).text);
	answer_line(answer, STYLE_PLAIN, " of %s %s%s: from %s to %s.", cost,
		    question->type ?: account_name(question->account), question->type ? "" : " memory",
		    text_bytes(all->before.bytes).text, text_bytes(all->after.bytes).text);
}

struct error *query_stack_diff(struct allocations *before, struct allocations *after,
			       const struct stack_diff_question *question, struct answer *answer)
{
	const struct activity *activity = after->activity;
	AUTO(comparison_deinit)
	struct comparison comparison = {
		.activity = activity,
		.question = question,
		.before = before->activity->accounts[question->account],
		.after = activity->accounts[question->account],
	};
	match_sites(&comparison, before, after);
	bool is_one_run = before->activity->process.pid == activity->process.pid &&
			  before->activity->started_at == activity->started_at;
	struct tick_range range = { .start = before->range.end,
				    .end = after->range.end,
				    .duration = after->range.duration };
	activity_introduce(activity, is_one_run ? &range : &(struct tick_range){ 0 }, answer);
	VEC_FOR_EACH (warning, &before->activity->stacks->warnings)
		answer_warn(answer, "%s", *warning);
	activity_qualify(before->activity, question->account, answer);
	activity_qualify(activity, question->account, answer);
	summarise(&comparison, answer);
	if (!is_one_run)
		answer_line(answer, STYLE_PLAIN, "These are two recordings, of pids %u and %u.",
			    before->activity->process.pid, activity->process.pid);
	else if (range.start > range.end)
		answer_line(answer, STYLE_PLAIN, "The first moment is the later one, so growth shows as a fall.");
	if (comparison.sites.count)
		answer_blank_line(answer);
	TRY(add_rows(&comparison, answer));
	if (!comparison.sites.count || bytes_change(comparison.sites.items) <= 0)
		return NULL;
	uint32_t stack = activity->sites.items[comparison.sites.items[0].site].stack;
	answer_blank_line(answer);
	answer_line(answer, STYLE_STRONG, "The stack that grew most:");
	answer_add_stack(answer, activity->stacks, stack, question->top ? FRAMES_IN_TEXT : 0);
	return NULL;
}
