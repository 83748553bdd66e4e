#include "analysis/survival.h"

#include "analysis/members.h"
#include "base/big_array.h"

#define MOST_BASELINES_KEPT 8

const char *const fate_names[FATE_COUNT] = { "new", "survived", "dead" };

/** One snapshot, and a place in its objects that moves on in order of serial number. */
struct roll {
	const struct snapshot *snapshot;
	uint64_t *live;
	const struct identity_run **runs; // by serial number
	uint32_t *name_of_type;           // equal for types of one name in both snapshots

	size_t next_run;
	const struct identity_run *run;
	const struct span *span;
	uint32_t node;
	uint64_t serial;
};

static void roll_deinit(struct roll *roll)
{
	big_array_destroy(roll->live);
	big_array_destroy(roll->runs);
	free(roll->name_of_type);
}

static int compare_serials(const void *left, const void *right)
{
	const struct identity_run *const *a = left, *const *b = right;
	return COMPARE((*a)->serial, (*b)->serial);
}

static struct error *roll_init(struct roll *roll, const struct snapshot *snapshot, struct string_pool *names)
{
	const struct identity_run_vec *runs = &snapshot->identity.runs;
	roll->snapshot = snapshot;
	TRY(snapshot_mark_live(snapshot, &roll->live));
	TRY(big_array_create(&roll->runs, runs->count, sizeof(void *)));
	for (size_t i = 0; i < runs->count; i++)
		roll->runs[i] = &runs->items[i];
	qsort(roll->runs, runs->count, sizeof(void *), compare_serials);
	roll->name_of_type = snapshot_name_types(snapshot, names);
	return NULL;
}

static inline uint64_t address_in(const struct graph *graph, const struct span *span, uint32_t node)
{
	return span->address + (uint64_t)graph->word_offset[node] * WORD_SIZE;
}

/** Goes to the first object at or after the start of the next run. */
static bool enter_next_run(struct roll *roll)
{
	const struct graph *graph = &roll->snapshot->graph;
	if (roll->next_run == roll->snapshot->identity.runs.count || !graph->node_count)
		return false;
	roll->run = roll->runs[roll->next_run++];
	roll->span = VEC_FLOOR(&graph->spans, roll->run->address) ?: graph->spans.items;
	uint32_t low = roll->span->first_node, high = low + roll->span->node_count;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (address_in(graph, roll->span, middle) < roll->run->address)
			low = middle + 1;
		else
			high = middle;
	}
	roll->node = low;
	return true;
}

/** Goes to the next live object. False after the last. */
static bool advance(struct roll *roll)
{
	const struct graph *graph = &roll->snapshot->graph;
	for (roll->node++;;) {
		bool in_run = roll->run && roll->node < graph->node_count;
		if (in_run) {
			roll->span += roll->node - roll->span->first_node == roll->span->node_count;
			uint64_t offset = address_in(graph, roll->span, roll->node) - roll->run->address;
			roll->serial = roll->run->serial + offset;
			in_run = offset < roll->run->size;
		}
		if (in_run && bitset_has(roll->live, roll->node))
			return true;
		if (in_run)
			roll->node++;
		else if (!enter_next_run(roll))
			return false;
	}
}

/** A serial number passes to another object only where the GC did not tell, and then it is seldom the like. */
static bool are_alike(const struct roll *a, const struct roll *b)
{
	const struct graph *x = &a->snapshot->graph, *y = &b->snapshot->graph;
	return a->name_of_type[x->type[a->node]] == b->name_of_type[y->type[b->node]] &&
	       x->length[a->node] == y->length[b->node];
}

static struct error *build(void *value, const struct snapshot *after, const void *argument)
{
	const struct snapshot *before = argument;
	struct survival *survival = value;
	*survival = (struct survival){ .second = after, .has_gaps = before->identity.gaps != after->identity.gaps };
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	AUTO(roll_deinit) struct roll a = { 0 }, b = { 0 };
	TRY(roll_init(&a, before, &names));
	TRY(roll_init(&b, after, &names));
	TRY(BIG_ARRAY_CREATE(&survival->before, bitset_words(before->graph.node_count)));
	TRY(BIG_ARRAY_CREATE(&survival->after, bitset_words(after->graph.node_count)));
	TRY(BIG_ARRAY_CREATE(&survival->doubtful, bitset_words(after->graph.node_count)));

	const struct roll *later = before->identity.number > after->identity.number ? &a : &b;
	uint32_t earlier_number = MIN(before->identity.number, after->identity.number);
	for (bool has_both = advance(&a) && advance(&b); has_both;) {
		if (a.serial != b.serial) {
			has_both = advance(a.serial < b.serial ? &a : &b);
			continue;
		}
		if (are_alike(&a, &b)) {
			bitset_add(survival->before, a.node);
			bitset_add(survival->after, b.node);
			if (later->run->doubted_after >= earlier_number)
				bitset_add(survival->doubtful, b.node);
		}
		has_both = advance(&a) && advance(&b);
	}
	return NULL;
}

static void release(void *value)
{
	struct survival *survival = value;
	big_array_destroy(survival->before);
	big_array_destroy(survival->after);
	big_array_destroy(survival->doubtful);
}

static const struct derivation derivation = {
	"Matching the objects of the two snapshots", sizeof(struct survival), MOST_BASELINES_KEPT, build, release,
};

struct error *survival_init(struct survival *survival, const struct snapshot *before, const struct snapshot *after)
{
	return derived_init(survival, &derivation, after, memo_number(before->memo), before);
}

void survival_deinit(struct survival *survival)
{
	derived_deinit(survival, &derivation);
}

uint64_t survival_count_doubtful(const struct survival *survival, const bool *types)
{
	const struct graph *graph = &survival->second->graph;
	uint64_t count = 0;
	FOR_EACH_MEMBER (node, survival->doubtful, graph->node_count)
		count += !types || types[graph->type[node]];
	return count;
}
