// The memory of a process, whether it is running, copied or in a core file.
#pragma once

#include "base/common.h"

/** The unit in which memory is cached and copied. Larger hardware pages are multiples of it. */
#define MEMORY_PAGE ((uint64_t)4096)

struct memory {
	/** Returns how many bytes, from the first on, could be read. One thread at a time may call it. */
	size_t (*read)(struct memory *memory, uint64_t address, void *data, size_t size);
};

static inline bool memory_read(struct memory *memory, uint64_t address, void *data, size_t size)
{
	return address + size >= address && memory->read(memory, address, data, size) == size;
}

/** 0 where nothing can be read, so a chain of pointers needs one check at its end. */
static inline uint64_t memory_u64(struct memory *memory, uint64_t address)
{
	uint64_t value;
	return memory_read(memory, address, &value, sizeof(value)) ? value : 0;
}

/** A target's pointers have the size of our own. */
static inline uint64_t memory_pointer(struct memory *memory, uint64_t address)
{
	uintptr_t value;
	return memory_read(memory, address, &value, sizeof(value)) ? value : 0;
}

static inline uint32_t memory_u32(struct memory *memory, uint64_t address)
{
	uint32_t value;
	return memory_read(memory, address, &value, sizeof(value)) ? value : 0;
}

/** Whether @value could be the address of an aligned structure in a user process. */
static inline bool looks_like_pointer(uint64_t value)
{
	return value >= 0x10000 && !(value >> 48) && !(value % sizeof(void *));
}
