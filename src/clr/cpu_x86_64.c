#include "base/reader.h"
#include "clr/cpu.h"

#define WORD 8

static bool take_opcode(struct reader *code, const char *opcode)
{
	size_t length = strlen(opcode);
	*code = reader_over(code->data, code->size);
	const uint8_t *bytes = reader_bytes(code, length);
	return bytes && memcmp(bytes, opcode, length) == 0;
}

static uint64_t relative_operand(struct reader *code, uint64_t address)
{
	int32_t distance = (int32_t)reader_u32(code);
	return address + code->pos + (uint64_t)(int64_t)distance;
}

uint64_t cpu_method_of_precode(struct memory *memory, uint64_t code)
{
	uint8_t bytes[16];
	struct reader r = reader_over(bytes, memory->read(memory, code, bytes, sizeof(bytes)));

	// From .NET 7 on, a precode's data is on a page beside it: "jmp [target]", where the method follows the target,
	// or "mov r10, [method]".
	if (take_opcode(&r, "\xff\x25"))
		return memory_u64(memory, relative_operand(&r, code) + WORD);
	if (take_opcode(&r, "\x4c\x8b\x15"))
		return memory_u64(memory, relative_operand(&r, code));

	// On .NET 6: "mov r10, method", or a call or jump and three bytes: a kind, the method's index from a base, and
	// how many precodes follow before the pointer to that base.
	if (take_opcode(&r, "\x49\xba"))
		return reader_u64(&r);
	if (!take_opcode(&r, "\xe8") && !take_opcode(&r, "\xe9"))
		return 0;
	reader_u32(&r);
	uint8_t kind = reader_u8(&r);
	uint64_t method_index = reader_u8(&r);
	uint64_t following = reader_u8(&r);
	uint64_t base = kind == 0x5e || kind == 0x5f ? memory_u64(memory, code + (following + 1) * WORD) : 0;
	return base && !r.failed ? base + method_index * WORD : 0;
}
