// Reads call frame information (DWARF 5, 6.4; the LSB's "Exception Frames"). The tables are the loaded program's own,
// which its exceptions rely on, so they are trusted.
#include "agent/unwind_rule.h"

#define ENCODING_DATAREL_SDATA4 0x3b
#define ENCODING_PCREL_SDATA4 0x1b
#define ENCODING_UDATA4 0x03
#define MOST_REMEMBERED 8
#define NO_REGISTER UINT64_MAX

enum instruction {
	CFA_NOP = 0x00,
	CFA_ADVANCE_LOC1 = 0x02,
	CFA_ADVANCE_LOC2,
	CFA_ADVANCE_LOC4,
	CFA_OFFSET_EXTENDED,
	CFA_RESTORE_EXTENDED,
	CFA_UNDEFINED,
	CFA_SAME_VALUE,
	CFA_REGISTER,
	CFA_REMEMBER_STATE,
	CFA_RESTORE_STATE,
	CFA_DEF_CFA,
	CFA_DEF_CFA_REGISTER,
	CFA_DEF_CFA_OFFSET,
	CFA_DEF_CFA_EXPRESSION,
	CFA_EXPRESSION,
	CFA_OFFSET_EXTENDED_SF,
	CFA_AARCH64_NEGATE_RA_STATE = 0x2d,
	CFA_GNU_ARGS_SIZE = 0x2e,
	// These have an operand in their low six bits.
	CFA_ADVANCE_LOC = 0x40,
	CFA_OFFSET = 0x80,
	CFA_RESTORE = 0xc0,
};

struct row {
	uint64_t base_register;
	int64_t offset, frame_pointer_at, return_address_at;
	bool outermost;
};

struct machine {
	uint64_t code_factor;
	int64_t data_factor;
	uintptr_t location;
	struct row row, remembered[MOST_REMEMBERED];
	unsigned depth;
};

static uint64_t read_fixed(const uint8_t **at, size_t size)
{
	uint64_t value = 0;
	for (size_t i = 0; i < size; i++)
		value |= (uint64_t)(*at)[i] << 8 * i;
	*at += size;
	return value;
}

static uint64_t read_unsigned(const uint8_t **at)
{
	uint64_t value = 0;
	for (unsigned shift = 0;; shift += 7) {
		uint8_t byte = *(*at)++;
		value |= (uint64_t)(byte & 0x7f) << shift % 64;
		if (byte < 0x80)
			return value;
	}
}

static int64_t read_signed(const uint8_t **at)
{
	const uint8_t *start = *at;
	uint64_t value = read_unsigned(at);
	size_t bits = 7 * (size_t)(*at - start);
	return (int64_t)(bits < 64 && (*at)[-1] & 0x40 ? value - ((uint64_t)1 << bits) : value);
}

static void skip_block(const uint8_t **at)
{
	uint64_t size = read_unsigned(at);
	*at += size;
}

static void save_register(struct machine *machine, uint64_t number, int64_t factored_offset)
{
	if (number == DWARF_FRAME_POINTER)
		machine->row.frame_pointer_at = factored_offset * machine->data_factor;
	else if (number == DWARF_RETURN_ADDRESS)
		machine->row.return_address_at = factored_offset * machine->data_factor;
}

/** False for what compilers do not emit. */
static bool execute(struct machine *machine, const uint8_t **at)
{
	struct row *row = &machine->row;
	uint8_t code = *(*at)++;
	uint64_t operand = code & 0x3f;
	switch (code & 0xc0 ? code & 0xc0 : code) {
	case CFA_NOP:
	case CFA_AARCH64_NEGATE_RA_STATE: // a signature is taken off every return address
		return true;
	case CFA_ADVANCE_LOC1:
	case CFA_ADVANCE_LOC2:
	case CFA_ADVANCE_LOC4:
		operand = read_fixed(at, (size_t)1 << (code - CFA_ADVANCE_LOC1));
		// fall through
	case CFA_ADVANCE_LOC:
		machine->location += operand * machine->code_factor;
		return true;
	case CFA_OFFSET_EXTENDED:
		operand = read_unsigned(at);
		// fall through
	case CFA_OFFSET:
		save_register(machine, operand, (int64_t)read_unsigned(at));
		return true;
	case CFA_OFFSET_EXTENDED_SF:
		operand = read_unsigned(at);
		save_register(machine, operand, read_signed(at));
		return true;
	case CFA_RESTORE_EXTENDED:
	case CFA_SAME_VALUE:
		operand = read_unsigned(at);
		// fall through
	case CFA_RESTORE:
		save_register(machine, operand, 0);
		return true;
	case CFA_UNDEFINED:
		row->outermost |= read_unsigned(at) == DWARF_RETURN_ADDRESS;
		return true;
	case CFA_REGISTER:
		read_unsigned(at);
		// fall through
	case CFA_GNU_ARGS_SIZE:
		read_unsigned(at);
		return true;
	case CFA_REMEMBER_STATE:
		machine->remembered[machine->depth++ % MOST_REMEMBERED] = *row;
		return machine->depth <= MOST_REMEMBERED;
	case CFA_RESTORE_STATE:
		*row = machine->remembered[--machine->depth % MOST_REMEMBERED];
		return machine->depth < MOST_REMEMBERED;
	case CFA_DEF_CFA:
		row->base_register = read_unsigned(at);
		// fall through
	case CFA_DEF_CFA_OFFSET:
		row->offset = (int64_t)read_unsigned(at);
		return true;
	case CFA_DEF_CFA_REGISTER:
		row->base_register = read_unsigned(at);
		return true;
	case CFA_DEF_CFA_EXPRESSION:
		row->base_register = NO_REGISTER;
		skip_block(at);
		return true;
	case CFA_EXPRESSION:
		read_unsigned(at);
		skip_block(at);
		return true;
	default:
		return false;
	}
}

static bool run(struct machine *machine, const uint8_t *at, const uint8_t *end, uintptr_t address)
{
	while (at < end && machine->location <= address)
		if (!execute(machine, &at))
			return false;
	return true;
}

/** The last function that starts at or before @address: sets its start, and gives its FDE. */
static const uint8_t *find_entry(const uint8_t *table, uintptr_t address, uintptr_t *start)
{
	if (!table || table[1] != ENCODING_PCREL_SDATA4 || table[2] != ENCODING_UDATA4 ||
	    table[3] != ENCODING_DATAREL_SDATA4)
		return NULL;
	const int32_t(*entries)[2] = (const int32_t(*)[2])(table + 12);
	uint32_t low = 0, high = *(const uint32_t *)(table + 8);
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if ((uintptr_t)(table + entries[middle][0]) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;
	*start = (uintptr_t)(table + entries[low - 1][0]);
	return table + entries[low - 1][1];
}

static bool find_row(const uint8_t *table, uintptr_t address, struct row *ret)
{
	struct machine machine = { 0 };
	const uint8_t *entry = find_entry(table, address, &machine.location);
	if (!entry)
		return false;
	uint64_t size = read_fixed(&entry, 4);
	const uint8_t *entry_end = entry + size, *common = entry;
	common -= read_fixed(&entry, 4);
	// The start shows whether addresses have the usual encoding, without reading the CIE's augmentation.
	uintptr_t start = (uintptr_t)entry;
	start += (uintptr_t)(int32_t)read_fixed(&entry, 4);
	if (start != machine.location || address - start >= read_fixed(&entry, 4))
		return false;

	size = read_fixed(&common, 4);
	const uint8_t *common_end = common + size;
	const char *augmentation = (const char *)common + 5;
	common = (const uint8_t *)augmentation + strlen(augmentation) + 1;
	machine.code_factor = read_unsigned(&common);
	machine.data_factor = read_signed(&common);
	read_unsigned(&common); // the return address's register
	if (*augmentation == 'z') {
		skip_block(&common);
		skip_block(&entry);
	}
	if (!run(&machine, common, common_end, address) || !run(&machine, entry, entry_end, address))
		return false;
	*ret = machine.row;
	return true;
}

void unwind_table_describe(const struct loaded_file *file, struct unwind_rule *rule)
{
	struct row row;
	if (!find_row(file->table, file->address, &row))
		return;
	if (row.outermost)
		rule->flags |= RULE_OUTERMOST;
	if ((row.base_register == DWARF_STACK_POINTER || row.base_register == DWARF_FRAME_POINTER) &&
	    rule_describe(rule, row.offset, row.frame_pointer_at, row.return_address_at) &&
	    row.base_register == DWARF_STACK_POINTER)
		rule->flags |= RULE_FROM_STACK_POINTER;
}
