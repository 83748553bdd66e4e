// What heapwhy and dac_host say to each other over their socket. Both are built together, so it needs no version.
//
// heapwhy sends a request: one operation, and many questions. For each question in turn the host sends the parts of an
// answer and then its end. In between it may ask for memory or registers, and waits for those.
#pragma once

#include <stdint.h>

#define DAC_HOST_SOCKET 3
#define DAC_HOST_LIBRARY_PATH "/proc/self/fd/4"
#define DAC_HOST_LIBRARY 4
#define DAC_MAX_QUESTIONS 4096
#define DAC_MAX_READ (256 * 1024)
#define DAC_MAX_NAME 8192 // UTF-16 units

/** A name is a uint32_t count and that many UTF-16 units; none, if the runtime has no name to give. */
enum dac_operation {
	// Subject: the runtime's base address. Gives dac_abilities; a failure gives its reason as text.
	DAC_OPEN,
	// Drops all that was read.
	DAC_FORGET,
	// Gives dac_gc_state.
	DAC_GC_STATE,
	// Gives dac_known_types, then dac_ranges.
	DAC_LAYOUT,
	// Subject: a thread, or 0 for the first. Gives dac_threads from there on, the newest last.
	DAC_THREADS,
	// Gives dac_handles: the strong, dependent and interior ones.
	DAC_HANDLES,
	// Gives dac_monitors: the locks that have a sync block, and are held or waited for.
	DAC_MONITORS,
	// Subject: a thread id. Gives dac_stack_references; fails if any frame was skipped.
	DAC_STACK_REFERENCES,
	// Subject: a thread id. Gives a uint32_t, set while an exception is in flight, then dac_frames, innermost
	// first.
	DAC_STACK_FRAMES,
	// Subject: an address; detail: a dac_method_key. Gives dac_method, its type's name and its full name.
	DAC_METHOD,
	// Subject: a module, or 0 for all. Gives a dac_module, a name and a path for each.
	DAC_MODULES,
	// Subject: a module. Gives the method tables of its loaded definitions.
	DAC_MODULE_TYPES,
	// Subject: a method table. Gives dac_type and a name, then a dac_field and a name for each own instance field.
	DAC_TYPE,
	// The same with the static fields that hold references; nothing, if it has none.
	DAC_STATIC_FIELDS,
	// From .NET 9 on. Subject: a method table; detail: a thread or 0. Gives dac_statics.
	DAC_TYPE_STATICS,
	// Before that. Subject: a module, or its index if the detail is a thread. Gives dac_statics.
	DAC_MODULE_STATICS,
	// Gives dac_ranges: all that each segment has reserved, then the space for regions, then the GC's tables.
	DAC_GC_MEMORY,
	// Gives dac_ranges: the loader heaps of the assemblies that cannot be unloaded.
	DAC_LOADER_MEMORY,
	DAC_OPERATION_COUNT,
};

struct dac_request {
	uint32_t operation, question_count;
};

struct dac_question {
	uint64_t subject, detail;
};

enum dac_message_kind {
	DAC_MESSAGE_PART,
	DAC_MESSAGE_ANSWERED,
	DAC_MESSAGE_FAILED,
	DAC_MESSAGE_READ,      // a dac_question of address and size. The reply is a uint64_t count, and the bytes
	DAC_MESSAGE_REGISTERS, // a dac_question of a thread id. The same reply, of a user_regs_struct
};

struct dac_message {
	uint32_t kind, size;
};

struct dac_abilities {
	uint32_t statics_by_type;
};

struct dac_gc_state {
	uint32_t walkable; // not while a GC plans or moves objects
	uint32_t collecting;
};

struct dac_known_types {
	uint64_t object_array, string, free;
};

enum dac_range_kind {
	// 0 to 4 hold the objects of that generation.
	DAC_RANGE_FROZEN = 5,
	DAC_RANGE_ALLOCATION,   // set aside for one allocator, and still empty
	DAC_RANGE_FINALIZATION, // pointers to the objects that await their finalizer
	DAC_RANGE_REGIONS,      // the address space from which the GC takes its regions
	DAC_RANGE_BOOKKEEPING,
	DAC_RANGE_LOADER,
};

struct dac_range {
	uint64_t start, end, kind;
};

struct dac_thread {
	uint64_t address;
	uint64_t allocation_start, allocation_end;
	uint64_t stack_low, stack_high;
	uint64_t last_thrown; // an exception, which may long have been caught
	uint32_t id, managed_id;
	uint8_t cooperative; // running managed code, and so most likely not at a point where the GC could stop it
	uint8_t background, pool_worker, finalizer;
};

struct dac_monitor {
	uint64_t sync_block, object;
	uint64_t owner; // a dac_thread's address, or 0
	uint64_t waiter_count;
};

/** The runtime's own numbers. */
enum dac_handle_type {
	DAC_HANDLE_STRONG = 2,
	DAC_HANDLE_PINNED = 3,
	DAC_HANDLE_REF_COUNTED = 5,
	DAC_HANDLE_DEPENDENT = 6,
	DAC_HANDLE_ASYNC_PINNED = 7,
	DAC_HANDLE_SIZED_REF = 8,
	DAC_HANDLE_WEAK_INTERIOR = 10,
};

struct dac_handle {
	uint64_t object;
	uint64_t secondary; // a dependent handle's value; where an interior handle keeps its pointer
	uint64_t type;
};

enum dac_method_key {
	DAC_METHOD_BY_CODE,
	DAC_METHOD_BY_CODE_WITH_OFFSET,
	DAC_METHOD_BY_CODE_WITH_NEXT_OFFSET, // both
	DAC_METHOD_BY_FRAME,
	DAC_METHOD_BY_DESCRIPTOR,
};

#define DAC_NO_OFFSET UINT32_MAX

struct dac_method {
	uint64_t module;
	uint32_t token, il_offset;
	uint32_t next_il_offset, bytes_to_next; // of the code that follows in the JIT's map, if it is near
};

/** One of managed code, or one of the runtime's own, which marks a call out of managed code. */
struct dac_frame {
	uint64_t place; // the stack pointer, or the address of the runtime's frame
	struct dac_question method;
};

struct dac_stack_reference {
	uint64_t pointer; // to an object, into one, or to something else altogether
	struct dac_frame frame;
};

struct dac_module {
	uint64_t address, index;
};

struct dac_type {
	uint64_t module, parent;
	uint64_t loader_handle; // of a collectible type: leads to its LoaderAllocator
	uint32_t token;
	uint32_t has_own_statics; // before .NET 9: its statics are not in its module's block
};

struct dac_field {
	uint64_t method_table; // of its type, or 0
	uint32_t offset;       // from the first field, or from the base of the statics
	uint32_t element_type; // ECMA-335 II.23.1.16
	uint32_t token;
	uint32_t per_thread;
};

struct dac_statics {
	uint64_t references; // the base for static fields that hold references
	// Before .NET 9: the table for types with statics of their own, and the structure that holds it.
	uint64_t by_class, owner;
};
