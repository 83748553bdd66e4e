#include "analysis/reference_steps.h"

#include "base/big_array.h"

// A set is large if it has more than one in this many of all objects.
#define LARGE_SET_FRACTION 256
#define SMALLEST_LARGE_SET 4096

struct error *stepper_init(struct stepper *stepper, uint32_t node_count)
{
	*stepper = (struct stepper){ .node_count = node_count };
	stepper->largest_small_set = MAX(node_count / LARGE_SET_FRACTION, SMALLEST_LARGE_SET);
	return BIG_ARRAY_CREATE(&stepper->seen, bitset_words(node_count));
}

void stepper_deinit(struct stepper *stepper)
{
	drop_big_array(&stepper->seen);
	for (size_t i = 0; i < PARALLEL_MAX_WORKERS; i++) {
		drop_big_array(&stepper->scouts[i].seen);
		drop_big_array(&stepper->scouts[i].log);
	}
}

void stepper_clear(const struct stepper *stepper, uint64_t *set, const uint32_t *nodes, uint32_t count)
{
	if (count > stepper->largest_small_set) {
		memset(set, 0, bitset_words(stepper->node_count) * sizeof(*set));
		return;
	}
	for (uint32_t i = 0; i < count; i++)
		set[nodes[i] / 64] = 0;
}

struct filling {
	uint64_t *set;
	const uint32_t *nodes;
	uint32_t count;
	size_t piece_count;
};

static struct error *fill_piece(void *context, unsigned worker, size_t piece)
{
	(void)worker;
	const struct filling filling = *(const struct filling *)context;
	uint32_t end = piece_start(filling.count, piece + 1, filling.piece_count);
	for (uint32_t i = piece_start(filling.count, piece, filling.piece_count); i < end;) {
		uint32_t word = filling.nodes[i] / 64;
		uint64_t bits = 0;
		for (; i < end && filling.nodes[i] / 64 == word; i++)
			bits |= (uint64_t)1 << filling.nodes[i] % 64;
		__atomic_fetch_or(&filling.set[word], bits, __ATOMIC_RELAXED);
	}
	return NULL;
}

struct error *stepper_fill(const struct stepper *stepper, uint64_t *set, const uint32_t *nodes, uint32_t count)
{
	struct filling filling = { set, nodes, count, stepper_count_pieces(stepper, count) };
	return parallel_for(filling.piece_count, fill_piece, &filling);
}

struct listing {
	const uint64_t *set;
	uint32_t word_count;
	uint32_t *piece_of_list[STEP_PIECES];
};

static struct error *list_piece(void *context, unsigned worker, size_t piece)
{
	(void)worker;
	const struct listing *listing = context;
	uint32_t *next = listing->piece_of_list[piece];
	uint32_t end = piece_start(listing->word_count, piece + 1, STEP_PIECES);
	for (uint32_t word = piece_start(listing->word_count, piece, STEP_PIECES); word < end; word++)
		for (uint64_t bits = listing->set[word]; bits; bits &= bits - 1)
			*next++ = word * 64 + (uint32_t)__builtin_ctzll(bits);
	return NULL;
}

/** Makes those of `seen` that @step may come to all that it has found. */
static struct error *list_by_address(const struct stepper *stepper, struct step *step)
{
	uint64_t *seen = stepper->seen;
	struct listing listing = { .set = seen, .word_count = (uint32_t)bitset_words(stepper->node_count) };
	uint32_t count = 0;
	for (uint32_t piece = 0, word = 0; piece < STEP_PIECES; piece++) {
		listing.piece_of_list[piece] = step->found + count;
		for (uint32_t end = piece_start(listing.word_count, piece + 1, STEP_PIECES); word < end; word++) {
			seen[word] &= step->within[word];
			count += (uint32_t)__builtin_popcountll(seen[word]);
		}
	}
	step->count = count;
	step->is_by_address = true;
	return parallel_for(STEP_PIECES, list_piece, &listing);
}

struct error *step_onto(struct stepper *stepper, struct step *step, const uint64_t *members)
{
	memcpy(stepper->seen, members, bitset_words(stepper->node_count) * sizeof(*members));
	return list_by_address(stepper, step);
}

struct search {
	struct stepper *stepper;
	const struct step *step;
	const uint32_t *from;
	uint32_t count;
	struct {
		const uint32_t *first, *end;
	} logs[STEP_PIECES];
};

static struct error *scout_piece(void *context, unsigned worker, size_t piece)
{
	struct search *search = context;
	const struct step step = *search->step; // copies, which no store can change
	struct scout scout = search->stepper->scouts[worker];
	uint32_t most_logged = search->stepper->largest_small_set + 1;
	const uint32_t *node = search->from + piece_start(search->count, piece, STEP_PIECES);
	const uint32_t *last = search->from + piece_start(search->count, piece + 1, STEP_PIECES);

	search->logs[piece].first = scout.log + scout.count;
	for (; node < last && scout.count < most_logged; node++) {
		for (uint32_t i = step.start[*node], end = step.start[*node + 1]; i < end; i++) {
			uint32_t next = step.neighbours[i];
			if (bitset_has(scout.seen, next) || !bitset_has(step.within, next))
				continue;
			bitset_add(scout.seen, next);
			if (scout.count < most_logged)
				scout.log[scout.count++] = next;
		}
	}
	search->logs[piece].end = scout.log + scout.count;
	search->stepper->scouts[worker].count = scout.count;
	// The set is large, so neither the order matters nor, yet, where the step may go.
	for (; node < last; node++)
		for (uint32_t i = step.start[*node], end = step.start[*node + 1]; i < end; i++)
			bitset_add(scout.seen, step.neighbours[i]);
	return NULL;
}

static struct error *step_in_parallel(struct stepper *stepper, struct step *step, const uint32_t *from, uint32_t count)
{
	size_t words = bitset_words(stepper->node_count);
	struct scout *scouts = stepper->scouts, *scouts_end = scouts + parallel_workers();
	for (struct scout *scout = scouts; scout < scouts_end && !scout->log; scout++) {
		TRY(BIG_ARRAY_CREATE(&scout->seen, words));
		TRY(BIG_ARRAY_CREATE(&scout->log, stepper->largest_small_set + 1));
	}
	struct search search = { .stepper = stepper, .step = step, .from = from, .count = count };
	TRY(parallel_for(STEP_PIECES, scout_piece, &search));

	// A worker takes its pieces in rising order, so an object is in the log of the first piece that leads to it.
	for (size_t piece = 0; piece < STEP_PIECES; piece++)
		for (const uint32_t *node = search.logs[piece].first; node < search.logs[piece].end; node++)
			if (!bitset_has(stepper->seen, *node))
				step_add(stepper, step, *node);
	for (struct scout *scout = scouts; scout < scouts_end; scout++) {
		for (size_t word = 0; scout->count > stepper->largest_small_set && word < words; word++)
			stepper->seen[word] |= scout->seen[word];
		stepper_clear(stepper, scout->seen, scout->log, scout->count);
		scout->count = 0;
	}
	return step->count > stepper->largest_small_set ? list_by_address(stepper, step) : NULL;
}

bool step_is_long(const struct stepper *stepper, const struct step *step, const uint32_t *from, uint32_t count)
{
	uint64_t work = count;
	for (uint32_t i = 0; i < count && work <= stepper->largest_small_set; i++)
		work += step->start[from[i] + 1] - step->start[from[i]];
	return work > stepper->largest_small_set;
}

struct error *step_take(struct stepper *stepper, struct step *step, const uint32_t *from, uint32_t count)
{
	if (step_is_long(stepper, step, from, count))
		return step_in_parallel(stepper, step, from, count);
	for (const uint32_t *node = from; node < from + count; node++)
		for (uint32_t i = step->start[*node], end = step->start[*node + 1]; i < end; i++)
			if (step_is_open_to(stepper, step, step->neighbours[i]))
				step_add(stepper, step, step->neighbours[i]);
	return NULL;
}

void step_end(const struct stepper *stepper, const struct step *step)
{
	stepper_clear(stepper, stepper->seen, step->found, step->count);
}
