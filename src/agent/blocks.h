// The malloc account: chooses the blocks to sample, and remembers them until they are freed.
// The inline parts are all that most calls of malloc() and free() pay. They may run at any time, also between sessions.
#pragma once

#include "agent/agent.h"

#define SAMPLER_BITS 8
#define FILTER_BITS 18

/** One for each thread, or for several if their hashes collide. Races cost a little randomness and nothing else. */
struct sampler {
	_Alignas(64) int64_t bytes_left;
	const void *newest; // allocated by the latest call
	uint64_t random;
};
extern struct sampler samplers[1 << SAMPLER_BITS];

/** How many remembered blocks have each hash. At its maximum a count stays. */
extern _Atomic uint8_t block_filter[1 << FILTER_BITS];

/** Zeroed, it is none. */
struct block {
	uintptr_t address;
	uint64_t size : 44, site : 20;
};

/** No longer remembered, and not yet counted as freed. The walker keeps the session from ending meanwhile. */
struct lifted_block {
	struct block block;
	struct walker *walker; // or NULL, and then there is nothing to settle
};

void blocks_begin(void);
void blocks_end(void);

void blocks_sample(const void *address, size_t size, const void *hook_frame);
void blocks_forget(const void *address, bool is_temporary);

/** For realloc(), which may give the address to another thread before it returns, or fail. */
struct lifted_block blocks_lift(const void *address);
void blocks_settle(struct lifted_block lifted, bool was_freed, bool is_temporary);

ALWAYS_INLINE struct sampler *own_sampler(void)
{
	return &samplers[hash_to_bits(thread_pointer(), SAMPLER_BITS)];
}

ALWAYS_INLINE bool blocks_may_know(const void *address)
{
	return LOAD(block_filter[hash_to_bits((uintptr_t)address, FILTER_BITS)]);
}

/** Only for a hook itself, since it gives its frame. */
ALWAYS_INLINE void blocks_note_allocation(const void *address, size_t size)
{
	if (!LOAD(switches.native) || UNLIKELY(!address))
		return;
	struct sampler *sampler = own_sampler();
	sampler->newest = address;
	sampler->bytes_left -= (int64_t)size;
	if (UNLIKELY(sampler->bytes_left < 0)) {
		blocks_sample(address, size, HOOK_FRAME);
		__asm__ volatile(""); // no tail call, which would give up that frame
	} else if (UNLIKELY(blocks_may_know(address))) {
		// A free() that was bound before the attach has escaped the hooks.
		blocks_forget(address, false);
	}
}

ALWAYS_INLINE bool blocks_was_newest(const void *address)
{
	struct sampler *sampler = own_sampler();
	bool was_newest = sampler->newest == address;
	sampler->newest = NULL;
	return was_newest;
}

ALWAYS_INLINE void blocks_note_free(const void *address)
{
	if (!LOAD(switches.native) || !address)
		return;
	bool is_temporary = blocks_was_newest(address);
	if (UNLIKELY(blocks_may_know(address)))
		blocks_forget(address, is_temporary);
}
