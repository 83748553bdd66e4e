// Which value of <>1__state belongs to which await. A PDB lists the awaits of an async method but not their states, and
// its order is not theirs, so each state is read from the instructions that store it.
#pragma once

#include "symbols/pdb.h"
#include "symbols/pe.h"

struct await_point {
	int32_t state;
	uint32_t method; // the row of MoveNext
	uint32_t il_offset;
};
DEFINE_VEC(await_point_vec, struct await_point);

/** Appends the awaits of the state machine in row @type of the TypeDef table. @metadata is that of @pe. */
void awaits_list(const struct pe_file *pe, const struct metadata *metadata, const struct pdb *pdb, uint32_t type,
		 struct await_point_vec *points);
