#include "symbols/il.h"

#define TWO_BYTE_PREFIX 0xfe
#define LDLOC_0 0x06
#define STLOC_0 0x0a
#define LDLOC_S 0x11
#define BR_S 0x2b
#define ENDFINALLY 0xdc
#define LEAVE 0xdd
#define LEAVE_S 0xde
#define ENDFILTER 0xfe11
#define RETHROW 0xfe1a

static size_t operand_size(uint32_t opcode)
{
	// clang-format off
	switch (opcode) {
	case 0x0e ... 0x13: case 0x1f: case 0x2b ... 0x37: case LEAVE_S: case 0xfe12: case 0xfe19:
		return 1;
	case 0xfe09 ... 0xfe0e:
		return 2;
	case 0x20: case 0x22: case 0x27 ... 0x29: case 0x38 ... 0x45: case 0x6f ... 0x75: case 0x79:
	case 0x7b ... 0x81: case 0x8c: case 0x8d: case 0x8f: case 0xa3 ... 0xa5: case 0xc2: case 0xc6: case 0xd0:
	case LEAVE: case 0xfe06: case 0xfe07: case 0xfe15: case 0xfe16: case 0xfe1c:
		return 4;
	case 0x21: case 0x23:
		return 8;
	default:
		return 0;
	}
	// clang-format on
}

static struct il_instruction general_form(struct il_instruction read)
{
	uint32_t opcode = read.opcode, operand = read.operand;
	switch (opcode) {
	case LDLOC_0 ... LDLOC_0 + 3:
		return (struct il_instruction){ read.offset, read.end, IL_LDLOC, opcode - LDLOC_0 };
	case STLOC_0 ... STLOC_0 + 3:
		return (struct il_instruction){ read.offset, read.end, IL_STLOC, opcode - STLOC_0 };
	case LDLOC_S ... LDLOC_S + 2:
		return (struct il_instruction){ read.offset, read.end, IL_LDLOC + (opcode - LDLOC_S), operand };
	case BR_S ... IL_SWITCH - 1:
	case LEAVE ... LEAVE_S: {
		bool always = opcode == BR_S || opcode == IL_BR || opcode >= LEAVE;
		uint32_t distance = operand_size(opcode) == 1 ? (uint32_t)(int8_t)operand : operand;
		return (struct il_instruction){ read.offset, read.end, always ? IL_BR : IL_BRANCH,
						read.end + distance };
	}
	case ENDFINALLY:
	case ENDFILTER:
	case RETHROW:
		return (struct il_instruction){ read.offset, read.end, IL_THROW, 0 };
	default:
		return read;
	}
}

bool il_read(struct reader *il, struct il_instruction *ret)
{
	if (!reader_left(il))
		return false;
	uint32_t offset = (uint32_t)il->pos, opcode = reader_u8(il);
	if (opcode == TWO_BYTE_PREFIX)
		opcode = opcode << 8 | reader_u8(il);
	uint64_t operand = 0;
	reader_copy(il, &operand, operand_size(opcode));
	if (opcode == IL_SWITCH)
		reader_bytes(il, operand * sizeof(uint32_t));
	*ret = general_form((struct il_instruction){ offset, (uint32_t)il->pos, opcode, (uint32_t)operand });
	return !il->failed;
}

void il_list_targets(struct reader il, const struct il_instruction *instruction, struct u32_vec *targets)
{
	if (instruction->opcode == IL_BR || instruction->opcode == IL_BRANCH)
		u32_vec_push(targets, instruction->operand);
	if (instruction->opcode != IL_SWITCH)
		return;
	reader_seek(&il, instruction->end - instruction->operand * sizeof(uint32_t));
	for (uint32_t i = 0; i < instruction->operand; i++)
		u32_vec_push(targets, instruction->end + reader_u32(&il));
}
