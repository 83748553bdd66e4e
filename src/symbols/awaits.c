#include "symbols/awaits.h"

// ECMA-335 III.
enum opcode {
	OP_LDARG_0 = 0x02,
	OP_STLOC_0 = 0x0a,
	OP_STLOC_3 = 0x0d,
	OP_STLOC_S = 0x13,
	OP_LDC_I4_0 = 0x16,
	OP_LDC_I4_8 = 0x1e,
	OP_LDC_I4_S = 0x1f,
	OP_LDC_I4 = 0x20,
	OP_DUP = 0x25,
	OP_STFLD = 0x7d,
};

// The sizes that `ldarg.0; ldc.i4 N; dup; stloc; stfld` can have.
#define SHORTEST_STORE 7
#define LONGEST_STORE 14

static int32_t read_constant(struct reader *r)
{
	unsigned opcode = reader_u8(r);
	if (opcode == OP_LDC_I4)
		return (int32_t)reader_u32(r);
	if (opcode == OP_LDC_I4_S)
		return (int8_t)reader_u8(r);
	r->failed |= opcode < OP_LDC_I4_0 || opcode > OP_LDC_I4_8;
	return (int32_t)opcode - OP_LDC_I4_0;
}

/** Whether @r holds exactly `this.field = N` or `this.field = local = N`. */
static bool read_store(struct reader r, int32_t *ret)
{
	if (reader_u8(&r) != OP_LDARG_0)
		return false;
	*ret = read_constant(&r);
	unsigned opcode = reader_u8(&r);
	if (opcode == OP_DUP) {
		opcode = reader_u8(&r);
		if (opcode == OP_STLOC_S)
			reader_u8(&r);
		else if (opcode < OP_STLOC_0 || opcode > OP_STLOC_3)
			return false;
		opcode = reader_u8(&r);
	}
	reader_u32(&r); // the field
	return opcode == OP_STFLD && !r.failed && !reader_left(&r);
}

/** The store ends where the method yields. Longest first: the bytes of a long one can look like a short one. */
static bool read_state_before(struct reader il, uint32_t yield_offset, int32_t *ret)
{
	for (uint32_t size = MIN(yield_offset, LONGEST_STORE); size >= SHORTEST_STORE; size--)
		if (read_store(reader_slice(il, yield_offset - size, size), ret))
			return true;
	return false;
}

static void list_in_method(struct reader il, const struct pdb *pdb, uint32_t method, struct await_point_vec *points)
{
	AUTO(u32_vec_deinit) struct u32_vec offsets = { 0 };
	pdb_list_yield_offsets(pdb, method, &offsets);
	VEC_FOR_EACH (offset, &offsets) {
		int32_t state = 0;
		if (read_state_before(il, *offset, &state))
			await_point_vec_push(points, (struct await_point){ state, method, *offset });
	}
}

void awaits_list(const struct pe_file *pe, const struct metadata *metadata, const struct pdb *pdb, uint32_t type,
		 struct await_point_vec *points)
{
	// Only metadata that is being edited has a MethodPtr table, which would come between types and their methods.
	const struct metadata_table *methods = &metadata->tables[TABLE_METHOD_DEF];
	uint32_t first = metadata_cell(metadata, TABLE_TYPE_DEF, type, TYPE_FIRST_METHOD);
	if (!first || !methods->bytes.size || metadata->tables[TABLE_METHOD_PTR].row_count)
		return;
	uint32_t end = metadata_cell(metadata, TABLE_TYPE_DEF, type + 1, TYPE_FIRST_METHOD);
	if (!end || end > methods->row_count)
		end = methods->row_count + 1;
	for (uint32_t method = first; method < end; method++)
		list_in_method(pe_method_il(pe, metadata, method), pdb, method, points);
}
