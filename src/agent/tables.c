#include "agent/tables.h"

#define FINGERPRINT_SIZE 16
#define EXACT_EXTRA_BITS 3

struct tables tables;
static struct lock adding;

static size_t items_size(const struct table *table)
{
	return (size_t)table->capacity * table->item_size;
}

static bool table_begin(struct table *table, uint32_t capacity, unsigned slot_bits, uint32_t item_size, uint32_t count)
{
	unsigned extra_bits = session.exact ? EXACT_EXTRA_BITS : 0;
	*table = (struct table){ NULL, NULL, count, capacity << extra_bits, item_size, slot_bits + extra_bits };
	table->items = pages_create(items_size(table));
	table->slots = pages_create(sizeof(uint32_t) << table->slot_bits);
	return table->items && table->slots;
}

static void table_end(struct table *table)
{
	pages_destroy(table->items, items_size(table));
	pages_destroy((void *)table->slots, sizeof(uint32_t) << table->slot_bits);
	*table = (struct table){ 0 };
}

bool tables_begin(void)
{
	if (!table_begin(&tables.frames, 96 << 10, 18, sizeof(struct known_frame), FRAME_UNKNOWN + 1) ||
	    !table_begin(&tables.nodes, 512 << 10, 20, sizeof(struct agent_node), AGENT_NODE_TRUNCATED + 1) ||
	    !table_begin(&tables.sites, 56 << 10, 17, sizeof(struct agent_site), AGENT_ACCOUNT_COUNT))
		return false;
	STORE(frame_at(FRAME_UNKNOWN)->rule, FRAME_POINTER_RULE(0));
	for (uint32_t account = 0; account < AGENT_ACCOUNT_COUNT; account++)
		((struct agent_site *)tables.sites.items)[account].account = account;
	return true;
}

void tables_end(void)
{
	table_end(&tables.frames);
	table_end(&tables.nodes);
	table_end(&tables.sites);
}

/** The slot of the item that begins with the @key_size bytes at @key, or the free one where it would go. */
ALWAYS_INLINE _Atomic uint32_t *probe(const struct table *table, const void *key, size_t key_size, size_t item_size,
				      uint32_t *number)
{
	uint64_t words[2] = { 0 };
	memcpy(words, key, key_size);
	uint32_t mask = (1u << table->slot_bits) - 1;
	uint32_t index = hash_to_bits(words[0] ^ words[1] * 0xff51afd7ed558ccdu, table->slot_bits);
	for (;; index = (index + 1) & mask) {
		*number = LOAD(table->slots[index]);
		if (!*number || memcmp((const char *)table->items + *number * item_size, key, key_size) == 0)
			return &table->slots[index];
	}
}

/** Adds @item, in place of number @stale if that is not 0, unless another thread was quicker. */
static uint32_t add(struct table *table, const void *item, size_t key_size, uint32_t stale, bool use_reserve)
{
	uint32_t limit = use_reserve ? table->capacity : table->capacity / 4 * 3;
	if (table->count >= limit || !lock_take(&adding))
		return TABLE_FULL;
	uint32_t number;
	_Atomic uint32_t *slot = probe(table, item, key_size, table->item_size, &number);
	if (number == stale && table->count >= limit) {
		number = TABLE_FULL;
	} else if (number == stale) {
		number = table->count;
		memcpy((char *)table->items + (size_t)number * table->item_size, item, table->item_size);
		STORE(table->count, number + 1);
		STORE(*slot, number);
	}
	lock_release(&adding);
	return number;
}

static bool read_fingerprint(uintptr_t address, uint32_t *ret)
{
	// Code may begin less than a fingerprint before its first call returns, but not at the start of a mapping.
	uint64_t words[FINGERPRINT_SIZE / 8];
	if (!is_readable(address - 1) ||
	    (address % PAGE < FINGERPRINT_SIZE && !is_readable(address - FINGERPRINT_SIZE)))
		return false;
	memcpy(words, (const void *)(address - FINGERPRINT_SIZE), sizeof(words));
	*ret = hash_to_bits(words[0] ^ words[1] * 0xff51afd7ed558ccdu, 32);
	return follows_call((const uint8_t *)address);
}

/** After an unload, other code may lie at a known address. That is another frame. */
static uint32_t learn_frame(uintptr_t address, uint32_t known)
{
	struct known_frame frame = { .address = address, .code_generation = tally.code_generation };
	if (!read_fingerprint(address, &frame.fingerprint))
		return FRAME_UNKNOWN;
	if (known && frame_at(known)->fingerprint == frame.fingerprint) {
		STORE(frame_at(known)->code_generation, frame.code_generation);
		return known;
	}
	struct unwind_rule rule = FRAME_POINTER_RULE(RULE_GUESSED);
	native_rule_at(address, &rule);
	STORE(frame.rule, rule);
	uint32_t number = add(&tables.frames, &frame, sizeof(address), known, true);
	if (number == TABLE_FULL)
		return FRAME_UNKNOWN;
	if (rule.flags & RULE_NATIVE && !(rule.flags & RULE_RUNTIME) && number > tally.newest_native_frame)
		tally.newest_native_frame = number;
	return number;
}

uint32_t tables_frame(uintptr_t address)
{
	uint32_t number;
	probe(&tables.frames, &address, sizeof(address), sizeof(struct known_frame), &number);
	if (LIKELY(number && LOAD(frame_at(number)->code_generation) == LOAD(tally.code_generation)))
		return number;
	return learn_frame(address, number);
}

uint32_t tables_node(uint32_t caller, uint32_t frame, bool short_stack)
{
	const struct agent_node node = { caller, frame };
	uint32_t number;
	probe(&tables.nodes, &node, sizeof(node), sizeof(node), &number);
	return LIKELY(number) ? number : add(&tables.nodes, &node, sizeof(node), 0, short_stack);
}

uint32_t tables_site(enum agent_account account, uint32_t node, uint64_t type, bool short_stack)
{
	const struct agent_site site = { type, node, account };
	uint32_t number;
	probe(&tables.sites, &site, sizeof(site), sizeof(site), &number);
	return LIKELY(number) ? number : add(&tables.sites, &site, sizeof(site), 0, short_stack);
}
