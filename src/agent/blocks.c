#include "agent/blocks.h"

#include <errno.h>
#include <time.h>

#include "agent/ledger.h"
#include "agent/sampling.h"
#include "agent/walker.h"

#define SAMPLE_INTERVAL (128 * 1024)
#define FIRST_BITS 12
#define MOST_SAMPLED_BITS 18
#define MOST_EXACT_BITS (WORD == 8 ? 31 : 26)

struct sampler samplers[1 << SAMPLER_BITS];
_Atomic uint8_t block_filter[1 << FILTER_BITS];

// Open addressing, at most half full. The ledger's lock guards it.
static struct block *slots;
static unsigned slot_bits;
static size_t count;
static uint64_t interval;

static void draw(struct sampler *sampler)
{
	sampler->bytes_left = interval ? sampling_distance(&sampler->random, interval) : -1;
}

void blocks_begin(void)
{
	struct timespec now = { 0 };
	SYSTEM_CALL(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	tally.malloc_interval = interval = session.exact ? 0 : SAMPLE_INTERVAL;
	for (size_t i = 0; i < LENGTH(samplers); i++) {
		samplers[i].random = ((uint64_t)now.tv_nsec << 16 | i) * 0x9E3779B97F4A7C15u;
		draw(&samplers[i]);
	}
}

static _Atomic uint8_t *filter_of(uintptr_t address)
{
	return &block_filter[hash_to_bits(address, FILTER_BITS)];
}

void blocks_end(void)
{
	// A free() holds no walker, so it may still come.
	if (!lock_take(&malloc_ledger.lock))
		return;
	for (size_t i = 0; slots && i < LENGTH(block_filter); i++)
		if (LOAD(block_filter[i]))
			STORE(block_filter[i], 0);
	pages_destroy(slots, sizeof(*slots) << slot_bits);
	slots = NULL;
	count = 0;
	lock_release(&malloc_ledger.lock);
}

static size_t home_of(uintptr_t address)
{
	return hash_to_bits(address, slot_bits);
}

static size_t wrap(size_t index)
{
	return index & (((size_t)1 << slot_bits) - 1);
}

static struct block *probe(uintptr_t address)
{
	size_t index = home_of(address);
	while (slots[index].address && slots[index].address != address)
		index = wrap(index + 1);
	return &slots[index];
}

static bool make_room(void)
{
	if (slots && count < (size_t)1 << (slot_bits - 1))
		return true;
	unsigned bits = slots ? slot_bits + 1 : FIRST_BITS;
	struct block *old = slots;
	size_t old_count = old ? (size_t)1 << slot_bits : 0;
	struct block *larger =
		bits <= (interval ? MOST_SAMPLED_BITS : MOST_EXACT_BITS) ? pages_create(sizeof(*slots) << bits) : NULL;
	if (!larger)
		return false;
	slots = larger;
	slot_bits = bits;
	for (size_t i = 0; i < old_count; i++)
		if (old[i].address)
			*probe(old[i].address) = old[i];
	pages_destroy(old, old_count * sizeof(*old));
	return true;
}

static void count_in_filter(uintptr_t address, int change)
{
	uint8_t known = LOAD(*filter_of(address));
	if (known < UINT8_MAX)
		STORE(*filter_of(address), (uint8_t)(known + change));
}

static bool put(struct block block)
{
	if (!make_room()) {
		tally.dropped[AGENT_MALLOC]++;
		return false;
	}
	*probe(block.address) = block;
	count++;
	count_in_filter(block.address, 1);
	return true;
}

static struct block take(uintptr_t address)
{
	struct block *found = slots && address ? probe(address) : NULL;
	if (!found || !found->address)
		return (struct block){ 0 };
	struct block block = *found;
	size_t hole = (size_t)(found - slots);
	for (size_t next = wrap(hole + 1); slots[next].address; next = wrap(next + 1)) {
		if (wrap(next - home_of(slots[next].address)) >= wrap(next - hole)) {
			slots[hole] = slots[next];
			hole = next;
		}
	}
	slots[hole].address = 0;
	count--;
	count_in_filter(address, -1);
	return block;
}

static void count_as_freed(struct block block, bool is_temporary)
{
	if (block.address)
		ledger_free(&malloc_ledger, block.site, sampling_weight(block.size, interval), is_temporary);
}

void blocks_sample(const void *address, size_t size, const void *hook_frame)
{
	draw(own_sampler());
	struct walker *walker = walker_borrow(&switches.native, AGENT_MALLOC);
	if (!walker)
		return;
	int saved_errno = errno;
	struct block block = { (uintptr_t)address, size, walker_find_site(walker, hook_frame, AGENT_MALLOC, 0) };
	errno = saved_errno;
	if (lock_take(&malloc_ledger.lock)) {
		if (blocks_may_know(address))
			count_as_freed(take(block.address), false);
		ledger_allocate(&malloc_ledger, block.site, sampling_weight(size, interval), put(block));
		lock_release(&malloc_ledger.lock);
	}
	walker_return(walker);
}

void blocks_forget(const void *address, bool is_temporary)
{
	if (!lock_take(&malloc_ledger.lock))
		return;
	count_as_freed(take((uintptr_t)address), is_temporary);
	lock_release(&malloc_ledger.lock);
}

struct lifted_block blocks_lift(const void *address)
{
	struct lifted_block lifted = { .walker = walker_borrow(&switches.native, AGENT_MALLOC) };
	if (lifted.walker && lock_take(&malloc_ledger.lock)) {
		lifted.block = take((uintptr_t)address);
		lock_release(&malloc_ledger.lock);
	}
	return lifted;
}

void blocks_settle(struct lifted_block lifted, bool was_freed, bool is_temporary)
{
	if (lifted.block.address && lock_take(&malloc_ledger.lock)) {
		if (was_freed || !put(lifted.block))
			count_as_freed(lifted.block, is_temporary);
		lock_release(&malloc_ledger.lock);
	}
	walker_return(lifted.walker);
}
