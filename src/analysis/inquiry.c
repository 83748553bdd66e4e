#include "analysis/inquiry.h"

#include "analysis/holder_names.h"

#define MOST_STALE_COPIES 4
#define IN_STEP_WITHIN 16 // two counts are in step if they differ by this part at most

static struct hold hold_of(const struct inquiry *inquiry, const struct grower *grower)
{
	const struct tally *subjects = &inquiry->last->own[grower->subject];
	return (struct hold){ grower->holder, grower->subject, subjects->count, subjects->bytes };
}

/** Either end of a chain holds all of it. */
static struct hold join_ends(const struct holder_tree *tree, struct hold *lead, struct hold other)
{
	if (tree->holders[lead->subject].type == tree->holders[other.subject].type) {
		other.count = lead->count += other.count;
		other.bytes = lead->bytes += other.bytes;
	}
	return other;
}

/** If @other grows too, that is the same leak: the two share its objects between them. */
static struct hold join(struct inquiry *inquiry, const struct co_holder *other, struct suspect *suspect)
{
	const struct growth *growth = &inquiry->growth;
	uint32_t index = other->site < growth->holder_count ? growth->grower_of[other->site] : GROWER_NONE;
	if (index != GROWER_NONE && growth->growers.items[index].holder == other->site &&
	    !inquiry->is_reported[index]) {
		inquiry->is_reported[index] = true;
		const struct grower *grower = &growth->growers.items[index];
		for (unsigned i = 0; i < suspect->trend.count; i++)
			tally_add(&suspect->trend.held[i], &grower->trend.held[i]);
		suspect->is_undecided |= grower->is_undecided;
		if (other->is_other_end)
			return join_ends(growth->tree, suspect->holds.items, hold_of(inquiry, grower));
		// What it has to itself may be only wrappers, such as the nodes of a dictionary.
		if (holder_type_of(growth->tree, grower->subject)->rank >
		    holder_type_of(growth->tree, other->end)->rank)
			return hold_of(inquiry, grower);
	}
	return (struct hold){ other->site, other->end, other->count, other->bytes };
}

static void lead_with_users(const struct holder_tree *tree, struct hold_vec *holds)
{
	VEC_FOR_EACH (hold, holds) {
		// A word on a running thread's stack may be stale, and so is no place to mend.
		if (holder_is_users(tree, hold->holder) && holder_root_kind(tree, hold->holder) != ROOT_CONSERVATIVE) {
			struct hold users = *hold;
			memmove(holds->items + 1, holds->items, (size_t)(hold - holds->items) * sizeof(*hold));
			holds->items[0] = users;
			return;
		}
	}
}

static int compare_suspects(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;
	int64_t a_growth = trend_growth(&a->trend), b_growth = trend_growth(&b->trend);
	return a_growth != b_growth ? COMPARE(b_growth, a_growth)
				    : COMPARE(a->holds.items[0].holder, b->holds.items[0].holder);
}

static void list_suspects(struct inquiry *inquiry)
{
	const struct grower_vec *growers = &inquiry->growth.growers;
	size_t next = 0;
	for (uint32_t i = 0; i < growers->count; i++) {
		if (inquiry->is_reported[i])
			continue;
		inquiry->is_reported[i] = true;
		struct suspect suspect = { .trend = growers->items[i].trend,
					   .is_undecided = growers->items[i].is_undecided };
		hold_vec_push(&suspect.holds, hold_of(inquiry, &growers->items[i]));
		for (; next < inquiry->co_holders.count && inquiry->co_holders.items[next].grower <= i; next++) {
			const struct co_holder *other = &inquiry->co_holders.items[next];
			// The other end may have been reported with a holder that shares its objects.
			if (other->grower == i &&
			    !(other->is_other_end && inquiry->is_reported[inquiry->growth.grower_of[other->site]]))
				hold_vec_push(&suspect.holds, join(inquiry, other, &suspect));
		}
		lead_with_users(inquiry->growth.tree, &suspect.holds);
		suspect_vec_push(&inquiry->suspects, suspect);
	}
	suspect_vec_sort(&inquiry->suspects, compare_suspects);
}

static bool is_on_a_stack(const struct holder_tree *tree, uint32_t holder)
{
	enum root_kind kind = holder_root_kind(tree, holder);
	return kind == ROOT_LOCAL || kind == ROOT_CONSERVATIVE;
}

/** Code that replaces a string or array by a longer one leaves the old one in a temporary, which seems to grow too. */
static bool is_stale_copy(const struct inquiry *inquiry, const struct hold *hold, const struct growth *originals)
{
	const struct holder_tree *tree = inquiry->growth.tree;
	if (tree->holders[hold->subject].depth != 1 || !is_on_a_stack(tree, hold->subject) ||
	    holder_type_of(tree, hold->subject)->shape == SHAPE_OBJECT || hold->count > MOST_STALE_COPIES)
		return false;
	VEC_FOR_EACH (grower, &originals->growers) {
		struct hold original = hold_of(inquiry, grower);
		if (tree->holders[original.subject].type == tree->holders[hold->subject].type &&
		    !is_on_a_stack(tree, original.subject) && original.count &&
		    hold->bytes <= hold->count * (original.bytes / original.count) * 5 / 4)
			return true;
	}
	return false;
}

static void drop_stale_copies(struct inquiry *inquiry, const struct growth *originals)
{
	size_t kept = 0;
	VEC_FOR_EACH (suspect, &inquiry->suspects) {
		if (is_stale_copy(inquiry, suspect->holds.items, originals))
			hold_vec_deinit(&suspect->holds);
		else
			inquiry->suspects.items[kept++] = *suspect;
	}
	inquiry->suspects.count = kept;
}

static int64_t objects_gained(const struct history *history, uint32_t holder)
{
	return (int64_t)(census_count_of(&history->samples[history->count - 1].census, holder) -
			 census_count_of(&history->samples[0].census, holder));
}

/** Whether its subjects gained about @count, or else the table's own nodes: the items may have another holder. */
static bool keeps_step(const struct history *history, const struct hold *table, int64_t count)
{
	const struct holder *holders = history->tree.holders;
	for (uint32_t at = table->subject; at != HOLDER_NONE && at >= table->holder; at = holders[at].parent)
		if ((at == table->subject || holders[at].inside) &&
		    llabs(objects_gained(history, at) - count) <= count / IN_STEP_WITHIN)
			return true;
	return false;
}

/** One call on a library's object may add an entry to several of its tables, none of which the user can mend. */
static bool is_another_table(const struct history *history, const struct suspect *lead, const struct suspect *other)
{
	const struct holder_tree *tree = &history->tree;
	const struct hold *a = lead->holds.items, *b = other->holds.items;
	uint32_t field = holder_find_users_field(tree, b->holder);
	if (field == b->holder || field != holder_find_users_field(tree, a->holder) ||
	    holder_root_of(tree, a->holder) != holder_root_of(tree, b->holder) ||
	    holder_type_of(tree, b->subject)->rank == RANK_USER)
		return false;
	int64_t gained = objects_gained(history, a->subject);
	return gained >= TREND_MANY_ITEMS && keeps_step(history, b, gained);
}

static void join_tables(struct inquiry *inquiry, const struct history *history)
{
	struct suspect_vec *suspects = &inquiry->suspects;
	size_t kept = 0;
	VEC_FOR_EACH (suspect, suspects) {
		struct suspect other = *suspect, *lead = suspects->items;
		for (; lead < suspects->items + kept && !is_another_table(history, lead, &other); lead++) {
			if (is_another_table(history, &other, lead)) {
				other = *lead;
				*lead = *suspect;
				break;
			}
		}
		if (lead == suspects->items + kept) {
			suspects->items[kept++] = other;
			continue;
		}
		for (unsigned i = 0; i < other.trend.count; i++)
			tally_add(&lead->trend.held[i], &other.trend.held[i]);
		hold_vec_deinit(&other.holds);
	}
	suspects->count = kept;
	suspect_vec_sort(suspects, compare_suspects);
}

struct error *inquiry_init(struct inquiry *inquiry, struct history *history, const struct assigned_heap *heap,
			   enum growth_test test, const struct growth *explained)
{
	struct growth *growth = &inquiry->growth;
	inquiry->last = &history->samples[history->count - 1].census;
	TRY(growth_find(growth, &history->tree, history->samples, history->count, test, explained));
	if (!growth->growers.count)
		return NULL;
	inquiry->is_reported = xcalloc(growth->growers.count, sizeof(bool));
	TRY(co_holders_find(&history->tree, growth, heap, inquiry->last, &inquiry->co_holders));
	list_suspects(inquiry);
	if (test != GROWTH_SIZE)
		drop_stale_copies(inquiry, growth);
	if (test == GROWTH_STEADY)
		join_tables(inquiry, history);
	if (explained)
		drop_stale_copies(inquiry, explained);
	return NULL;
}

static int compare_undecided_first(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;
	return a->is_undecided != b->is_undecided ? COMPARE(b->is_undecided, a->is_undecided) : compare_suspects(a, b);
}

void inquiry_put_undecided_first(struct inquiry *inquiry)
{
	suspect_vec_sort(&inquiry->suspects, compare_undecided_first);
}

void inquiry_deinit(struct inquiry *inquiry)
{
	growth_deinit(&inquiry->growth);
	co_holder_vec_deinit(&inquiry->co_holders);
	free(inquiry->is_reported);
	VEC_FOR_EACH (suspect, &inquiry->suspects)
		hold_vec_deinit(&suspect->holds);
	suspect_vec_deinit(&inquiry->suspects);
}
