// All that changes while the target runs, and so has to be read from one moment: where objects lie, the threads, the
// handles. Types, statics and stack frames are worked out from it afterwards.
#pragma once

#include "clr/dac.h"

DEFINE_VEC(range_vec, struct dac_range);
DEFINE_VEC(dac_thread_vec, struct dac_thread);
DEFINE_VEC(dac_handle_vec, struct dac_handle);
DEFINE_VEC(dac_monitor_vec, struct dac_monitor);

/** Zeroed, it is empty and ready. */
struct runtime_state {
	bool threads_only; // set by the caller: nothing is read of the heap or its roots

	struct dac_known_types types;
	struct range_vec segments;     // by address; the kind is an enum generation
	struct range_vec finalization; // arrays of pointers to the objects that await their finalizer

	struct range_vec allocations; // by address: the gaps from which threads allocate
	struct dac_thread_vec threads;
	struct dac_handle_vec handles;
	struct dac_monitor_vec monitors; // by sync block
	struct u64_vec thread_storage;   // from .NET 9 on, the arrays of thread statics, which no handle holds
	uint64_t thread_storage_offset;  // in a Thread; 0 until found
};

MUST_USE struct error *runtime_read_gc_state(struct dac *dac, struct dac_gc_state *ret);

/** Replaces the types, segments and finalization queues. */
MUST_USE struct error *runtime_state_read_layout(struct runtime_state *state, struct dac *dac);

/** The rest, in parts that can be read apart. */
enum state_part {
	STATE_THREADS,
	STATE_HANDLES,
	STATE_MONITORS,
	STATE_PART_COUNT,
};

/** Replaces one part, after the layout. @memory is what the DAC is looking at. */
MUST_USE struct error *runtime_state_read_part(struct runtime_state *state, enum state_part part, struct dac *dac,
					       struct memory *memory);

/**
 * Reads only the end of the list of threads again. That finds the new ones' stacks and touches their pages, at a
 * fraction of the cost when thousands of ended threads linger in the list. STATE_THREADS must still be read afterwards.
 */
MUST_USE struct error *runtime_state_visit_new_threads(struct runtime_state *state, struct dac *dac,
						       struct memory *memory);

/** From .NET 9 on: the array with a collectible type's thread statics, by the type's @index; or 0. */
uint64_t runtime_collectible_thread_storage(const struct runtime_state *state, struct memory *memory,
					    const struct dac_thread *thread, uint32_t index);

/** No stack is taken to be larger than this. */
#define MOST_STACK (2 * GIB)

/** The part of a thread's stack that holds its frames. Zeroed, if the thread is on some other stack. */
struct dac_range runtime_stack_in_use(const struct dac_thread *managed, const struct thread *thread);

uint64_t runtime_state_heap_bytes(const struct runtime_state *state);

void runtime_state_deinit(struct runtime_state *state);
