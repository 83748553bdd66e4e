#include "analysis/findings/waste.h"

#include "analysis/holder_names.h"
#include "analysis/stack_vote.h"
#include "base/big_array.h"

#define LEAST_BYTES (8 * MIB)
#define LEAST_PART_OF_PROCESS 20
#define LEAST_PART_OF_PLACE 100 // of all that was charged
#define MOST_PLACES_SAID 4

uint64_t waste_threshold(const struct inspection *inspection)
{
	const struct history *history = inspection->history;
	uint64_t size = inspection->diagnosis->activity.resident_now;
	if (history->count) {
		const struct moment *last = &history->moments[history->count - 1];
		size = MAX(last->resident_bytes, last->live_bytes);
	}
	return MAX(LEAST_BYTES, size / LEAST_PART_OF_PROCESS);
}

static void mark_holders_of_leaks(const struct finding_vec *findings, uint64_t *is_closed)
{
	VEC_FOR_EACH (finding, findings)
		if (finding->class == CLASS_LEAK)
			VEC_FOR_EACH (named, &finding->holders)
				bitset_add(is_closed, named->index);
}

static bool is_beyond_the_users_reach(const struct holder_tree *tree, uint32_t holder)
{
	if (!holder_is_root(tree, holder)) {
		const struct known_type *known = holder_type_of(tree, holder)->known;
		return known->pool || known->mechanism == MECHANISM_POOL;
	}
	enum root_kind kind = tree->holders[holder].root_kind;
	return kind == ROOT_RUNTIME || kind == ROOT_FINALIZATION_QUEUE;
}

struct error *waste_init(struct waste *waste, struct inspection *inspection)
{
	const struct holder_tree *tree = &inspection->history->tree;
	*waste = (struct waste){ .inspection = inspection, .threshold = waste_threshold(inspection) };
	AUTO(drop_big_array) uint64_t *is_closed = NULL;
	TRY(BIG_ARRAY_CREATE(&is_closed, bitset_words(tree->count)));
	TRY(BIG_ARRAY_CREATE(&waste->is_open, bitset_words(tree->count)));
	TRY(BIG_ARRAY_CREATE(&waste->by_holder, tree->count));
	mark_holders_of_leaks(&inspection->diagnosis->findings, is_closed);
	mark_holders_of_leaks(&inspection->diagnosis->observations, is_closed);
	for (uint32_t holder = 0; holder < tree->count; holder++)
		if (!bitset_has(is_closed, holder) && !is_beyond_the_users_reach(tree, holder) &&
		    (holder_is_root(tree, holder) || bitset_has(waste->is_open, tree->holders[holder].parent)))
			bitset_add(waste->is_open, holder);
	return NULL;
}

void waste_deinit(struct waste *waste)
{
	drop_big_array(&waste->by_holder);
	drop_big_array(&waste->is_open);
	waste_place_vec_deinit(&waste->places);
	string_pool_deinit(&waste->names);
}

struct tally waste_sum(const struct waste *waste, bool (*test)(const struct holder_type *type))
{
	const struct holder_tree *tree = &waste->inspection->history->tree;
	const struct census *census = waste->inspection->census;
	struct tally sum = { 0 };
	for (uint32_t holder = 0; holder < census->holder_count; holder++)
		if (!holder_is_root(tree, holder) && bitset_has(waste->is_open, holder) &&
		    test(holder_type_of(tree, holder)))
			tally_add(&sum, &census->own[holder]);
	return sum;
}

static int compare_places(const void *left, const void *right)
{
	const struct waste_place *a = left, *b = right;
	return COMPARE(b->bytes, a->bytes) ?: strcmp(a->name, b->name);
}

static void list_places(struct waste *waste)
{
	const struct holder_tree *tree = &waste->inspection->history->tree;
	AUTO(buffer_deinit) struct buffer name = { 0 };
	for (uint32_t holder = 0; holder < waste->inspection->census->holder_count; holder++) {
		const struct saving *saving = &waste->by_holder[holder];
		if (!saving->bytes)
			continue;
		name.size = 0;
		holder_append_name(tree, holder_outside_of(tree, holder), &name);
		uint32_t id = string_pool_id(&waste->names, buffer_text(&name), SIZE_MAX);
		if (id == waste->places.count)
			waste_place_vec_push(&waste->places,
					     (struct waste_place){ waste->names.strings.items[id], .holder = holder });
		struct waste_place *place = &waste->places.items[id];
		place->bytes += saving->bytes;
		place->count += saving->count;
		if (saving->bytes > waste->by_holder[place->holder].bytes)
			place->holder = holder;
	}
	waste_place_vec_sort(&waste->places, compare_places);
}

static void add_place(struct waste *waste, struct finding *finding, unsigned row, const char *things)
{
	const struct waste_place *place = &waste->places.items[row];
	const char *name = inspection_text(waste->inspection, "%s", place->name);
	finding_add_row_text(finding, "places", row, "holder", name);
	finding_add_row_integer(finding, "places", row, "bytes", (int64_t)place->bytes);
	finding_add_row_integer(finding, "places", row, "count", (int64_t)place->count);
	if (waste->places.count > 1 && row < MOST_PLACES_SAID)
		inspection_add_evidence(waste->inspection, finding, "%s of it in %s (%s: %s).",
					text_bytes(place->bytes).text, name, things, text_count(place->count).text);
}

struct finding *waste_report(struct waste *waste, const char *kind, const char *things)
{
	struct inspection *inspection = waste->inspection;
	uint64_t charged = 0, bytes = 0;
	for (uint32_t holder = 0; holder < inspection->census->holder_count; holder++)
		charged += waste->by_holder[holder].bytes;
	if (charged < waste->threshold)
		return NULL;
	list_places(waste);
	// Nobody would mend the many places that each have a crumb.
	while (waste->places.count &&
	       waste->places.items[waste->places.count - 1].bytes < charged / LEAST_PART_OF_PLACE)
		waste->places.count--;
	VEC_FOR_EACH (place, &waste->places) {
		bytes += place->bytes;
		waste->count += place->count;
	}
	if (bytes < waste->threshold)
		return NULL;

	const struct history *history = inspection->history;
	uint32_t holder = waste->places.items[0].holder;
	struct finding *finding = inspection_report(inspection, kind, CLASS_WASTE, bytes);
	inspection_add_holder(inspection, finding, holder_outside_of(&history->tree, holder), holder);
	finding->stack = inspection_copy_stack(inspection, inspection->snapshot->origins.stacks,
					       holder_find_stack(inspection->heap, holder));
	finding->type = holder_type_of(&history->tree, holder)->name;
	finding_add_integer(finding, "count", (int64_t)waste->count);
	inspection_add_evidence(inspection, finding, "%s could be saved, %.0f%% of the live heap.",
				text_bytes(bytes).text,
				100 * (double)bytes / (double)history->moments[history->count - 1].live_bytes);
	for (unsigned row = 0; row < waste->places.count; row++)
		add_place(waste, finding, row, things);
	return finding;
}

const char *waste_say_who_holds(const struct waste *waste)
{
	size_t others = waste->places.count - 1;
	const char *name = waste->places.items[0].name;
	if (!others)
		return inspection_text(waste->inspection, "%s holds", name);
	return inspection_text(waste->inspection, "%s and %zu other place%s hold", name, others, text_plural(others));
}

void waste_drop_if_leaked(struct inspection *inspection, const char *kind)
{
	struct finding *waste = inspection_find(inspection, kind);
	bool is_leaked = false;
	VEC_FOR_EACH (leak, &inspection->diagnosis->findings)
		VEC_FOR_EACH (named, &leak->holders)
			is_leaked |= waste && leak->class == CLASS_LEAK &&
				     holder_is_under(&inspection->history->tree, waste->holders.items[0].index,
						     named->index);
	if (is_leaked)
		inspection_drop(inspection, waste);
}

bool waste_line_leaks(const struct inspection *inspection, uint32_t stack)
{
	const struct profile *stacks = inspection->diagnosis->stacks;
	uint32_t line = stack_own_line(stacks, stack);
	VEC_FOR_EACH (leak, &inspection->diagnosis->findings)
		if (leak->class == CLASS_LEAK && line != FRAME_NONE && !leak->stack_is_guessed &&
		    stack_own_line(stacks, leak->stack) == line)
			return true;
	return false;
}
