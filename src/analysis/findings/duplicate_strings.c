// Live strings with the same text, by the 64-bit hash that a snapshot keeps of all their characters.
//
// Most strings have no twin, so a first pass finds the hashes that may repeat with two bytes for each string. Only
// those get a place in the table, and a second pass counts them.
#include "analysis/findings/waste.h"
#include "base/big_array.h"
#include "base/wide.h"
#include "model/values.h"

#define KIND "duplicate-strings"
#define FILTER_BITS_PER_STRING 16
#define FIRST_CAPACITY 4096
#define MOST_VALUES 3

struct text_entry {
	uint64_t hash;    // never 0, which marks a free entry
	uint32_t count;   // of the strings that have it
	uint32_t example; // the last of them
};

struct duplicates {
	struct waste waste;
	uint64_t *filter;
	uint64_t filter_bits;
	struct text_entry *table;
	size_t count, capacity;
};

static void duplicates_deinit(struct duplicates *search)
{
	waste_deinit(&search->waste);
	drop_big_array(&search->filter);
	drop_big_array(&search->table);
}

static struct text_entry *probe(const struct duplicates *search, uint64_t hash)
{
	// The hashes of a file need not be random.
	size_t index = (hash * 0x9E3779B97F4A7C15u) >> (64 - __builtin_ctzll(search->capacity));
	while (search->table[index].hash && search->table[index].hash != hash)
		index = (index + 1) & (search->capacity - 1);
	return &search->table[index];
}

static struct error *grow_table(struct duplicates *search)
{
	AUTO(drop_big_array) struct text_entry *old = TAKE(search->table);
	size_t old_capacity = search->capacity;
	search->capacity = MAX(2 * old_capacity, FIRST_CAPACITY);
	TRY(BIG_ARRAY_CREATE(&search->table, search->capacity));
	for (size_t i = 0; i < old_capacity; i++)
		if (old[i].hash)
			*probe(search, old[i].hash) = old[i];
	return NULL;
}

static struct error *note_if_seen(struct duplicates *search, uint64_t hash)
{
	uint64_t bit = wide_high(hash, search->filter_bits);
	if (!bitset_has(search->filter, bit)) {
		bitset_add(search->filter, bit);
		return NULL;
	}
	if (search->count >= search->capacity / 4 * 3)
		TRY(grow_table(search));
	struct text_entry *entry = probe(search, hash);
	search->count += !entry->hash;
	entry->hash = hash;
	return NULL;
}

static void count_copy(struct duplicates *search, uint32_t node, uint32_t holder, uint64_t hash)
{
	struct text_entry *entry = probe(search, hash);
	if (!entry->hash)
		return;
	entry->example = node;
	if (entry->count++)
		waste_charge(&search->waste, holder, snapshot_size_of(search->waste.inspection->snapshot, node));
}

static struct error *visit_strings(struct duplicates *search, bool counts)
{
	const struct snapshot *snapshot = search->waste.inspection->snapshot;
	const struct graph *graph = &snapshot->graph;
	VEC_FOR_EACH (span, &graph->spans) {
		for (uint32_t node = span->first_node; node < span->first_node + span->node_count; node++) {
			const struct type *type = snapshot_type_of(snapshot, node);
			if (type->shape != SHAPE_STRING || type->flags & TYPE_BARE)
				continue;
			uint32_t holder = waste_holder_of(&search->waste, node);
			if (holder == HOLDER_NONE)
				continue;
			uint64_t hash = values_string_hash(snapshot, span, node) ?: 1;
			if (counts)
				count_copy(search, node, holder, hash);
			else
				TRY(note_if_seen(search, hash));
		}
	}
	return NULL;
}

static uint64_t copied_bytes(const struct snapshot *snapshot, const struct text_entry *entry)
{
	return entry->count > 1 ? (entry->count - 1) * snapshot_size_of(snapshot, entry->example) : 0;
}

static void describe_worst(const struct duplicates *search, struct finding *finding)
{
	struct inspection *inspection = search->waste.inspection;
	const struct snapshot *snapshot = inspection->snapshot;
	struct text_entry worst[MOST_VALUES + 1] = { 0 };
	for (const struct text_entry *entry = search->table; entry < search->table + search->capacity; entry++) {
		unsigned rank = MOST_VALUES;
		for (; rank && copied_bytes(snapshot, entry) > copied_bytes(snapshot, &worst[rank - 1]); rank--)
			worst[rank] = worst[rank - 1];
		worst[rank] = *entry;
	}
	inspection_add_evidence(inspection, finding,
				"The text that takes most has %s characters and is there %s times%s.",
				text_count(snapshot->graph.length[worst->example]).text, text_count(worst->count).text,
				inspection->shows_values ? "" : " (--show-values prints it)");
	for (unsigned i = 0; inspection->shows_values && i < MOST_VALUES && worst[i].count; i++) {
		AUTO(buffer_deinit) struct buffer text = { 0 };
		if (values_read_string(snapshot, worst[i].example, &text))
			text_vec_push(&finding->values, inspection_text(inspection, "%s", buffer_text(&text)));
	}
	if (finding->values.count)
		finding->title =
			inspection_text(inspection, "%s, most of all \"%s\"", finding->title, finding->values.items[0]);
}

static bool is_string(const struct holder_type *type)
{
	return type->shape == SHAPE_STRING;
}

static struct error *inspect(struct inspection *inspection)
{
	AUTO(duplicates_deinit) struct duplicates search = { 0 };
	TRY(waste_init(&search.waste, inspection));
	struct tally strings = waste_sum(&search.waste, is_string);
	// Past the limit of the tree, strings count as their holders' own.
	if (inspection->history->tree.reached_limit)
		strings.count = inspection->heap->spanning.live_count;
	else if (strings.bytes < search.waste.threshold)
		return NULL;
	search.filter_bits = strings.count * FILTER_BITS_PER_STRING;
	TRY(BIG_ARRAY_CREATE(&search.filter, bitset_words(search.filter_bits)));
	TRY(grow_table(&search));
	TRY(visit_strings(&search, false));
	drop_big_array(&search.filter);
	TRY(visit_strings(&search, true));

	struct finding *finding = waste_report(&search.waste, KIND, "copies");
	if (!finding)
		return NULL;
	finding->title = inspection_text(inspection, "%s %s needless copies of strings",
					 waste_say_who_holds(&search.waste), text_count(search.waste.count).text);
	finding->advice = "Keep one string for each text: look it up in a HashSet<string> where it is parsed or read. "
			  "If the texts are few and known, keep an enum.";
	describe_worst(&search, finding);
	return NULL;
}

static void conclude(struct inspection *inspection)
{
	waste_drop_if_leaked(inspection, KIND);
}

const struct inspector duplicate_strings_inspector = {
	.subject = "duplicate strings",
	.needs = NEED_VALUES | NEED_CONTENTS,
	.is_costly = true,
	.inspect = inspect,
	.conclude = conclude,
};
