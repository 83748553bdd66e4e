// The managed account: what the runtime is asked for, and the two ways in which objects are followed.
#pragma once

#include "agent/agent.h"

typedef int32_t hresult;

// runtime.c

/** Takes the runtime's ICorProfilerInfo. False if it is too old. */
bool runtime_connect(void *unknown);
bool runtime_is_connected(void);
/** The runtime is shutting down, and is not called again. */
void runtime_disconnect(void);
bool runtime_has_shut_down(void);

/** Has it report allocations. A refusal goes into the tally. */
void runtime_begin(void);
/** Turns the reports and the switch off. */
void runtime_silence(void);
/** Once all walkers are back. */
void runtime_end(void);
/** Brings the ledger up to date. For the agent's thread. */
void runtime_settle(void);

/** Keeps the variable from the processes that .NET starts, if @value is NULL, or changes it for them. */
void runtime_set_variable(const char *name, const char *value);

void runtime_take_event(uintptr_t provider, uint32_t id, const uint8_t *payload, size_t size, const void *hook_frame);
void runtime_take_allocation(uintptr_t object, uint64_t type, const void *hook_frame);
void runtime_take_gc_end(void);

/** A weak handle, or 0. What it points to is the object's address, or 0 once that has been collected. */
uintptr_t runtime_create_handle(uintptr_t object);
void runtime_destroy_handle(uintptr_t handle);

// samples.c follows each sampled object with a weak handle, from .NET 8 on.

bool samples_begin(void);
void samples_end(void);
void samples_add(uintptr_t object, uint32_t site, struct agent_amount weight);
/** Counts those that have died as freed: all, or just after a GC those that were allocated since the one before. */
void samples_sweep(bool only_newest);

// survivors.c follows objects by their addresses, through the ranges that each GC says have survived.

void survivors_begin(void);
void survivors_end(void);
/** Only one thread at a time may add to a @log, which is below WALKER_COUNT. */
void survivors_add(unsigned log, uintptr_t object, uint32_t site, struct agent_amount weight);
/** Counts the objects that were added as allocated. */
void survivors_settle(void);
void survivors_take_event(uint32_t id, const uint8_t *payload, size_t size);

static inline struct agent_object object_record(uintptr_t address, uint32_t site, struct agent_amount weight)
{
	return (struct agent_object){ address / WORD, site, (uint64_t)weight.bytes, (uint64_t)weight.count };
}

static inline uintptr_t object_address(struct agent_object object)
{
	return (uintptr_t)object.word * WORD;
}

static inline struct agent_amount object_weight(struct agent_object object)
{
	return (struct agent_amount){ (int64_t)object.bytes, (int64_t)object.count };
}

/** The number of @size bytes at @offset of an event's payload, or 0 if that is too short. */
static inline uint64_t payload_number(const uint8_t *payload, size_t payload_size, size_t offset, size_t size)
{
	uint64_t value = 0;
	if (offset + size <= payload_size)
		memcpy(&value, payload + offset, size);
	return value;
}
