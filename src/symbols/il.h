// The instructions of a method's IL (ECMA-335 III).
#pragma once

#include "base/reader.h"
#include "base/vec.h"

/** Short and numbered forms are read as the general one. Other instructions keep their own code. */
enum il_opcode {
	IL_JMP = 0x27,
	IL_CALL = 0x28,
	IL_CALLI = 0x29,
	IL_RET = 0x2a,
	IL_BR = 0x38,     // and `leave`
	IL_BRANCH = 0x39, // on any condition
	IL_SWITCH = 0x45,
	IL_CALLVIRT = 0x6f,
	IL_NEWOBJ = 0x73,
	IL_THROW = 0x7a, // and whatever else leaves for no known place
	IL_BOX = 0x8c,
	IL_NEWARR = 0x8d,
	IL_LDLOC = 0xfe0c,
	IL_LDLOCA = 0xfe0d,
	IL_STLOC = 0xfe0e,
};

struct il_instruction {
	uint32_t offset, end;
	uint32_t opcode;
	uint32_t operand; // a token, a local's number, the offset that a branch goes to, or a switch's number of cases
};
DEFINE_VEC(il_instruction_vec, struct il_instruction);

/** False at the end of @il, and where it is cut short. */
bool il_read(struct reader *il, struct il_instruction *ret);

/** Appends the offsets that @instruction of @il may branch to. */
void il_list_targets(struct reader il, const struct il_instruction *instruction, struct u32_vec *targets);

static inline bool il_falls_through(const struct il_instruction *instruction)
{
	uint32_t opcode = instruction->opcode;
	return opcode != IL_BR && opcode != IL_RET && opcode != IL_THROW && opcode != IL_JMP;
}
