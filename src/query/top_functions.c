#include "query/top_functions.h"

#include <math.h>
#include <stdio.h>

#include "base/big_array.h"
#include "query/call_rows.h"

#define NAME_WIDTH 70

/** "Shop.Cart<Shop.Order>.Pay" without its namespace. */
static const char *short_name(const char *name)
{
	unsigned dots = 0;
	int depth = 0;
	for (const char *at = name + strlen(name); *name != '[' && at > name; at--) {
		depth += (at[-1] == '>') - (at[-1] == '<');
		// The second dot of "..ctor" belongs to the method.
		if (!depth && at[-1] == '.' && (at - 1 == name || at[-2] != '.') && ++dots == 2)
			return at;
	}
	return name;
}

static struct short_text percentage(uint64_t part, uint64_t whole)
{
	struct short_text text;
	snprintf(text.text, sizeof(text.text), "%g%%", round(1e4 * (double)part / (double)whole) / 100);
	return text;
}

/** Cuts up to NAME_WIDTH characters off *@rest, and says them padded to that width. */
static void say_name_part(struct answer *answer, const char **rest)
{
	const char *start = *rest;
	int width = 0;
	for (; **rest && (width < NAME_WIDTH || (**rest & 0xc0) == 0x80); (*rest)++)
		width += (**rest & 0xc0) != 0x80;
	answer_say(answer, STYLE_PLAIN, "%.*s%*s", (int)(*rest - start), start, NAME_WIDTH - width, "");
}

struct error *query_top_functions(const struct profile *profile, const struct top_functions_question *question,
				  struct answer *answer)
{
	AUTO(drop_big_array) uint64_t *by_stack = NULL;
	TRY(profile_sum_by_stack(profile, question->cost, &by_stack));
	AUTO(call_tree_deinit) struct call_tree flat;
	call_tree_init(&flat, profile, by_stack, CALLS_FLAT, 0);
	AUTO(call_rows_deinit)
	struct call_rows rows = { .profile = profile, .total = flat.nodes.items[CALL_ROOT].total };
	call_rows_add_children(&rows, &flat, NULL);
	if (question->inclusive)
		call_rows_sort_by_total(&rows);
	call_rows_cut(&rows, 0, question->count);

	int digits = snprintf(NULL, 0, "%zu", rows.list.count);
	AUTO(drop_memory)
	char *title =
		xasprintf("Top %zu Functions (%s)", rows.list.count, question->inclusive ? "Inclusive" : "Exclusive");
	answer_line(answer, STYLE_PLAIN, "%-*s%-20s%-20s", digits + NAME_WIDTH + 6, title, "Inclusive", "Exclusive");
	VEC_FOR_EACH (row, &rows.list) {
		const struct profile_frame *frame = &profile->frames.items[row->frame];
		AUTO(drop_memory) char *name = xasprintf("%s%s", short_name(frame->place.function), frame->parameters);
		AUTO(drop_memory) char *number = xasprintf("%td.", row - rows.list.items + 1);
		const char *rest = name;
		answer_say(answer, STYLE_PLAIN, "%-*s", digits + 2, number);
		say_name_part(answer, &rest);
		answer_line(answer, STYLE_PLAIN, "    %-20s%-20s", percentage(row->total, rows.total).text,
			    percentage(row->self, rows.total).text);
		while (question->wraps && *rest) {
			answer_say(answer, STYLE_PLAIN, "%*s", digits + 2, "");
			say_name_part(answer, &rest);
			answer_line(answer, STYLE_PLAIN, "%s", "");
		}
	}
	return NULL;
}
