#include "query/why_totals.h"

#include "analysis/findings/inspection.h"

#define NOTABLE_BYTES (16 * MIB)
#define MOST_ROWS 3
#define MINOR_FRACTION 10

static bool has_ledgers(const struct history *history)
{
	return history->count > 1 && !history->mixes_processes &&
	       history->moments[0].has & history->moments[history->count - 1].has & NEED_LEDGER;
}

static int64_t change_of(const struct history *history, enum ledger_row row)
{
	return (int64_t)(history->moments[history->count - 1].rows[row] - history->moments[0].rows[row]);
}

json_t *why_ledger_change_as_json(const struct history *history)
{
	if (!has_ledgers(history))
		return json_null();
	json_t *rows = json_array();
	for (enum ledger_row row = 0; row < LEDGER_ROW_COUNT; row++)
		json_array_append_new(rows, json_pack("{s:s, s:I}", "name", ledger_row_names[row], "bytes_change",
						      (json_int_t)change_of(history, row)));
	return rows;
}

static const char *describe_row(enum ledger_row row)
{
	static const char *const words[LEDGER_ROW_COUNT] = {
		[LEDGER_GC_LIVE] = "live objects",
		[LEDGER_GC_DEAD] = "garbage",
		[LEDGER_GC_FREE] = "gaps between objects",
		[LEDGER_GC_UNUSED] = "room that the GC keeps for new objects",
		[LEDGER_GC_BOOKKEEPING] = "the GC's tables",
		[LEDGER_LOADER_HEAPS] = "the runtime's records of types and methods",
		[LEDGER_JIT_CODE] = "compiled code",
		[LEDGER_MALLOC_IN_USE] = "native blocks from malloc",
		[LEDGER_MALLOC_FREE] = "freed blocks that malloc keeps",
		[LEDGER_AGENT] = "heapwhy's agent",
		[LEDGER_UNEXPLAINED] = "mappings of no known use",
	};
	return words[row] ?: ledger_row_names[row];
}

static void say_rows(const struct history *history, int64_t growth, struct answer *answer)
{
	bool is_told[LEDGER_ROW_COUNT] = { 0 };
	for (unsigned told = 0; told < MOST_ROWS; told++) {
		enum ledger_row most = 0;
		for (enum ledger_row row = 0; row < LEDGER_ROW_COUNT; row++)
			if (!is_told[row] && (is_told[most] || change_of(history, row) > change_of(history, most)))
				most = row;
		if (change_of(history, most) < growth / MINOR_FRACTION)
			break;
		is_told[most] = true;
		answer_say(answer, STYLE_PLAIN, "%s %s %s", told ? "," : ":", describe_row(most),
			   text_bytes_change(change_of(history, most)).text);
	}
}

static int64_t explained_growth(const struct diagnosis *diagnosis)
{
	int64_t explained = 0;
	VEC_FOR_EACH (finding, &diagnosis->findings)
		if (finding->class != CLASS_WASTE)
			explained += finding->trend.count ? finding_growth(finding) : (int64_t)finding->bytes;
	return explained;
}

void why_say_totals(const struct why_question *question, struct answer *answer)
{
	const struct history *history = question->history;
	const struct activity_summary *activity = &question->diagnosis->activity;
	if (!history->count) {
		if (activity->resident_before)
			answer_line(answer, STYLE_PLAIN, "Resident memory went from %s to %s.",
				    text_bytes(activity->resident_before).text,
				    text_bytes(activity->resident_now).text);
		return;
	}
	const struct moment *first = history->moments, *last = &first[history->count - 1];
	if (first == last)
		answer_say(answer, STYLE_PLAIN, "The live heap is %s", text_bytes(last->live_bytes).text);
	else
		answer_say(answer, STYLE_PLAIN, "The live heap went from %s to %s", text_bytes(first->live_bytes).text,
			   text_bytes(last->live_bytes).text);
	answer_line(answer, STYLE_PLAIN, ", beside %s of garbage that is not yet collected.",
		    text_bytes(last->dead_bytes).text);
	if (!first->resident_bytes || !last->resident_bytes || history->mixes_processes)
		return;
	int64_t resident_change = (int64_t)(last->resident_bytes - first->resident_bytes);
	if (resident_change - explained_growth(question->diagnosis) <= MAX((int64_t)NOTABLE_BYTES, resident_change / 2))
		return;
	answer_say(answer, STYLE_PLAIN, "Resident memory grew by %s, to %s", text_bytes(resident_change).text,
		   text_bytes(last->resident_bytes).text);
	if (has_ledgers(history))
		say_rows(history, resident_change, answer);
	answer_line(answer, STYLE_PLAIN, ".");
}
