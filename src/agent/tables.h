// Return addresses, stacks and sites, each numbered once. Any thread looks up without a lock; nothing is ever removed.
#pragma once

#include "agent/agent.h"
#include "agent/unwind_rule.h"

#define TABLE_FULL UINT32_MAX
#define FRAME_UNKNOWN 0

struct table {
	void *items;
	_Atomic uint32_t *slots; // open addressing: an item's number, or 0
	_Atomic uint32_t count;
	uint32_t capacity, item_size;
	unsigned slot_bits;
};

struct known_frame {
	uintptr_t address;
	_Atomic struct unwind_rule rule;
	uint32_t fingerprint;             // of the code before the address
	_Atomic uint32_t code_generation; // in which that was last compared
};

struct tables {
	struct table frames; // of known_frame
	struct table nodes;  // of agent_node
	struct table sites;  // of agent_site
};
extern struct tables tables;

bool tables_begin(void);
/** No thread may still use them. */
void tables_end(void);

static inline struct known_frame *frame_at(uint32_t number)
{
	return (struct known_frame *)tables.frames.items + number;
}

/** FRAME_UNKNOWN if no call returns to @address, or there is no room. */
uint32_t tables_frame(uintptr_t address);

/** These may give TABLE_FULL. The last quarter of the room is only for those that are @short_stack. */
uint32_t tables_node(uint32_t caller, uint32_t frame, bool short_stack);
uint32_t tables_site(enum agent_account account, uint32_t node, uint64_t type, bool short_stack);
