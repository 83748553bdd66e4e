#include "clr/cpu.h"

#define WORD 8
#define INSTRUCTION 4
#define BARRIER 0xd50339bf            // dmb ishld
#define ADDRESS_16_IN_X9 0x10000089   // adr x9, #16
#define OWN_ADDRESS_IN_X12 0x1000000c // adr x12, #0
#define OLD_FIXUP_SIZE 24

/** If the instruction at @code is "ldr xNUMBER, label": that label. Else 0. */
static uint64_t loaded_from(struct memory *memory, uint64_t code, unsigned number)
{
	uint32_t instruction = memory_u32(memory, code);
	int32_t distance = (int32_t)(instruction << 8) >> 13;
	return (instruction & 0xff00001f) == (0x58000000 | number) ? code + (uint64_t)(distance * (int64_t)INSTRUCTION)
								   : 0;
}

uint64_t cpu_method_of_precode(struct memory *memory, uint64_t code)
{
	// From .NET 7 on, a precode's data is on a page beside it. It either loads x11 with a target that the method
	// follows, or x10 with the target and x12 with the method.
	uint32_t first = memory_u32(memory, code);
	uint64_t start = first == BARRIER ? code + INSTRUCTION : code, data;
	if ((data = loaded_from(memory, start, 11)))
		return memory_u64(memory, data + WORD);
	if (loaded_from(memory, start, 10) && (data = loaded_from(memory, start + INSTRUCTION, 12)))
		return memory_u64(memory, data);

	// On .NET 6 the data follows the code: the target and the method, or the method's index from a base and how
	// many precodes follow before the pointer to that base.
	if (first == ADDRESS_16_IN_X9)
		return memory_u64(memory, code + 3 * (uint64_t)WORD);
	if (first != OWN_ADDRESS_IN_X12)
		return 0;
	uint32_t indices = memory_u32(memory, code + 3 * (uint64_t)INSTRUCTION);
	uint64_t method_index = indices >> 16 & 0xff, following = indices >> 24;
	uint64_t base = memory_u64(memory, code + (following + 1) * OLD_FIXUP_SIZE);
	return base ? base + method_index * WORD : 0;
}
