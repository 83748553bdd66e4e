// A sample keeps its slot for life, and a slot's first word is written last and cleared first. So a snapshot may stop
// the process at any instruction. The ledger's lock guards the rest.
#include "agent/ledger.h"
#include "agent/runtime.h"

#define MOST_SAMPLES (128 * 1024)
#define SLOTS_PER_SWEEP 1024

static struct store {
	struct agent_object slots[MOST_SAMPLES];
	uint32_t free[MOST_SAMPLES], newest[MOST_SAMPLES];
	uint32_t free_count, newest_count;
	uint8_t is_new[MOST_SAMPLES / 8]; // no GC has ended since; the agent's thread may be the first to see it dead
} * store;
static struct agent_object_list list;

bool samples_begin(void)
{
	store = pages_create(sizeof(*store));
	list = (struct agent_object_list){ .items = (uintptr_t)store };
	shared->lists = (uintptr_t)&list;
	shared->lists_have_handles = true;
	shared->list_count = 1;
	return store;
}

void samples_end(void)
{
	if (!store)
		return;
	shared->list_count = 0;
	for (uint64_t i = 0; i < list.count; i++)
		if (store->slots[i].word)
			runtime_destroy_handle(object_address(store->slots[i]));
	pages_destroy(store, sizeof(*store));
	store = NULL;
}

static void set_new(uint32_t index, bool is_new)
{
	uint8_t *bits = &store->is_new[index / 8];
	*bits = (uint8_t)((*bits & ~(1u << index % 8)) | (unsigned)is_new << index % 8);
}

static bool put(struct agent_object sample)
{
	if (!store->free_count && list.count == MOST_SAMPLES)
		return false;
	uint32_t index = store->free_count ? store->free[--store->free_count] : (uint32_t)list.count++;
	volatile uint64_t *slot = (volatile uint64_t *)&store->slots[index];
	uint64_t words[2];
	memcpy(words, &sample, sizeof(words));
	slot[1] = words[1];
	slot[0] = words[0];
	bool is_listed = store->newest_count < MOST_SAMPLES;
	set_new(index, is_listed);
	if (is_listed)
		store->newest[store->newest_count++] = index;
	return true;
}

void samples_add(uintptr_t object, uint32_t site, struct agent_amount weight)
{
	uintptr_t handle = runtime_create_handle(object);
	bool is_followed = false;
	if (lock_take(&managed_ledger.lock)) {
		is_followed = handle && put(object_record(handle, site, weight));
		ledger_allocate(&managed_ledger, site, weight, is_followed);
		lock_release(&managed_ledger.lock);
	}
	if (is_followed)
		return;
	tally.dropped[AGENT_MANAGED]++;
	if (handle)
		runtime_destroy_handle(handle);
}

static void sweep(uint32_t index)
{
	struct agent_object sample = store->slots[index];
	if (!sample.word || *(const volatile uintptr_t *)object_address(sample))
		return;
	*(volatile uint64_t *)&store->slots[index] = 0;
	runtime_destroy_handle(object_address(sample));
	store->free[store->free_count++] = index;
	ledger_free(&managed_ledger, sample.site, object_weight(sample), store->is_new[index / 8] >> index % 8 & 1);
}

void samples_sweep(bool only_newest)
{
	if (only_newest && lock_take(&managed_ledger.lock)) {
		while (store->newest_count) {
			uint32_t index = store->newest[--store->newest_count];
			sweep(index);
			set_new(index, false);
		}
		lock_release(&managed_ledger.lock);
	}
	// A little at a time, so that no allocation waits long.
	for (uint32_t index = 0; !only_newest && index < list.count && lock_take(&managed_ledger.lock);) {
		for (uint32_t end = (uint32_t)MIN(index + SLOTS_PER_SWEEP, list.count); index < end; index++)
			sweep(index);
		lock_release(&managed_ledger.lock);
	}
}
