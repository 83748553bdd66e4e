// Where a byte of machine code lies in the JIT's map from native to IL offsets.
#pragma once

#include "base/common.h"

// The runtime's marks for no mapping, a prolog and an epilog.
#define IL_OFFSET_NONE 0xffffffffu
#define IL_OFFSET_PROLOG 0xfffffffeu
#define IL_OFFSET_FIRST_SPECIAL 0xfffffffdu

struct code_position {
	uint32_t il_offset;      // code that stands for no IL counts as the last that does
	uint32_t next_il_offset; // of the entry whose code follows, or a special one
	uint32_t bytes_to_next;  // that lie between this byte and that code
};

/** Takes a map's entries in any order. Start with code_search_for(). */
struct code_search {
	uint32_t native_offset, found_at;
	struct code_position position;
};

static inline struct code_search code_search_for(uint32_t native_offset)
{
	return (struct code_search){ native_offset, 0, { 0, IL_OFFSET_NONE, UINT32_MAX } };
}

static inline void code_search_add(struct code_search *search, uint32_t native_offset, uint32_t il_offset)
{
	struct code_position *position = &search->position;
	bool is_special = il_offset >= IL_OFFSET_FIRST_SPECIAL;
	if (native_offset > search->native_offset) {
		uint32_t between = native_offset - search->native_offset - 1;
		if (between < position->bytes_to_next || (between == position->bytes_to_next && !is_special))
			*position = (struct code_position){ position->il_offset, il_offset, between };
	} else if (native_offset >= search->found_at && (!is_special || il_offset == IL_OFFSET_PROLOG)) {
		position->il_offset = is_special ? 0 : il_offset;
		search->found_at = native_offset;
	}
}
