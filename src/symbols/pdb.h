// A Portable PDB (the runtime's docs/design/specs/PortablePdb-Metadata.md). Everything points into the caller's bytes.
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "symbols/metadata.h"

struct pdb {
	struct reader bytes;
	struct metadata metadata; // its pdb_id is set
};

/** Reads the headers only. A Windows PDB is ERROR_UNSUPPORTED. */
MUST_USE struct error *pdb_init(struct pdb *pdb, struct reader bytes);

/** Finds damage: any, given the assembly's @checksum, and with NULL whatever makes a line impossible to decode. */
MUST_USE struct error *pdb_verify(const struct pdb *pdb, const uint8_t *checksum);

struct sequence_point {
	uint32_t il_offset;
	uint32_t document; // a row
	uint32_t line;     // 0 for a hidden point, which marks code that the compiler added
};

/** Goes through one method's sequence points, by rising IL offset. */
struct sequence_cursor {
	struct reader blob; // has failed if the points were damaged
	struct sequence_point point;
	// Private:
	uint32_t document_count;
	int64_t last_line;
	bool started;
};

/** @method is a row of the assembly's MethodDef table. */
struct sequence_cursor pdb_sequence_points(const struct pdb *pdb, uint32_t method);
bool sequence_cursor_next(struct sequence_cursor *cursor);

/** False if the name is damaged. */
bool pdb_append_document_name(const struct pdb *pdb, uint32_t document, struct buffer *text);

/** Appends the IL offsets at which a state machine's MoveNext @method is about to suspend. */
void pdb_list_yield_offsets(const struct pdb *pdb, uint32_t method, struct u32_vec *offsets);
