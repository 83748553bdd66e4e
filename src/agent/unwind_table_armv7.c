// Reads .ARM.exidx and .ARM.extab (Arm's Exception Handling ABI, sections 5 to 10). The tables are the loaded program's
// own, which its exceptions rely on, so they are trusted.
#include "agent/unwind_rule.h"

#define CANNOT_UNWIND 1
#define IS_COMPACT 0x80000000u
#define ENTRY_CODE_SIZE 56
#define FINISH 0xb0
#define THUMB_FRAME_POINTER 7
#define FRAME_POINTER 11
#define STACK_POINTER 13
#define LINK_REGISTER 14
#define REGISTER_COUNT 16

/** The instructions are bytes, from the top of each word down. */
struct script {
	const uint32_t *words;
	unsigned next, end;
};

struct machine {
	unsigned base_register;
	int32_t offset; // from it, in words
	uint32_t popped;
	int32_t saved_at[REGISTER_COUNT];
};

static uintptr_t relative_address(const uint32_t *word)
{
	return (uintptr_t)word + (uintptr_t)((int32_t)(*word << 1) >> 1);
}

static bool find_script(const struct loaded_file *file, struct script *ret)
{
	const uint32_t(*entries)[2] = (const uint32_t(*)[2])file->table;
	size_t low = 0;
	for (size_t high = entries ? file->entry_count : 0; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (relative_address(&entries[middle][0]) <= file->address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || entries[low - 1][1] == CANNOT_UNWIND)
		return false;
	const uint32_t *words = &entries[low - 1][1];
	if (!(*words & IS_COMPACT))
		words = (const uint32_t *)relative_address(words);
	if (!(*words & IS_COMPACT)) // after a personality routine, as GCC and clang lay it out
		*ret = (struct script){ words + 1, 1, 4 + 4 * (words[1] >> 24) };
	else if (*words >> 24 & 0xf)
		*ret = (struct script){ words, 2, 4 + 4 * (*words >> 16 & 0xff) };
	else
		*ret = (struct script){ words, 1, 4 };
	return true;
}

static uint32_t read_byte(struct script *script)
{
	unsigned at = script->next++;
	return at < script->end ? script->words[at / 4] >> (24 - at % 4 * 8) & 0xff : FINISH;
}

static bool pop(struct machine *machine, uint32_t registers)
{
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		if (registers >> number & 1)
			machine->saved_at[number] = machine->offset++;
	machine->popped |= registers;
	// Only a signal's frame holds a stack pointer.
	return registers && !(registers >> STACK_POINTER & 1);
}

/** False for what compilers do not emit. */
static bool execute(struct machine *machine, uint32_t code, struct script *script)
{
	if (code < 0x80) {
		machine->offset += (code & 0x40 ? -1 : 1) * (int32_t)((code & 0x3f) + 1);
	} else if (code < 0x90) {
		return pop(machine, ((code & 0xf) << 8 | read_byte(script)) << 4);
	} else if (code < 0xa0) {
		machine->base_register = code & 0xf;
		machine->offset = 0;
		return !machine->popped;
	} else if (code < FINISH) {
		return pop(machine, ((2u << (code & 7)) - 1) << 4 | (code & 8 ? 1u << LINK_REGISTER : 0));
	} else if (code == 0xb1) {
		return pop(machine, read_byte(script));
	} else if (code == 0xb2) {
		machine->offset += 0x81;
		for (uint32_t shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
			if (shift > 14)
				return false;
			byte = read_byte(script);
			machine->offset += (int32_t)((byte & 0x7f) << shift);
		}
	} else if (code == 0xb3 || code == 0xc8 || code == 0xc9) { // floating-point registers, as are the rest
		machine->offset += (int32_t)(2 * ((read_byte(script) & 0xf) + 1) + (code == 0xb3));
	} else if (code >> 3 == 0xb8 >> 3 || code >> 3 == 0xd0 >> 3) {
		machine->offset += (int32_t)(2 * ((code & 7) + 1) + (code < 0xd0));
	} else {
		return false;
	}
	return true;
}

static uint32_t place_of(const struct machine *machine, unsigned number)
{
	return machine->popped >> number & 1 ? (uint32_t)(machine->offset - machine->saved_at[number]) : 0;
}

void unwind_table_describe(const struct loaded_file *file, struct unwind_rule *rule)
{
	rule->return_place = 0;
	if (file->address - getauxval(AT_ENTRY) < ENTRY_CODE_SIZE)
		rule->flags |= RULE_OUTERMOST;
	struct script script;
	struct machine machine = { .base_register = STACK_POINTER };
	if (!find_script(file, &script))
		return;
	for (uint32_t code; (code = read_byte(&script)) != FINISH;)
		if (!execute(&machine, code, &script))
			return;
	uint32_t link = place_of(&machine, LINK_REGISTER);
	uint32_t r7 = place_of(&machine, THUMB_FRAME_POINTER), r11 = place_of(&machine, FRAME_POINTER);
	unsigned base = machine.base_register;
	if ((link | r7 | r11) >> RULE_PLACE_BITS || (uint32_t)machine.offset >> (RULE_OFFSET_BITS - 1) ||
	    (base != STACK_POINTER && base != FRAME_POINTER && base != THUMB_FRAME_POINTER))
		return;
	unsigned flags = rule->flags | (base == STACK_POINTER ? RULE_FROM_STACK_POINTER : 0);
	*rule = (struct unwind_rule){ machine.offset, link, r7, r11, base == THUMB_FRAME_POINTER, 0, flags };
}
