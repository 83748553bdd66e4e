// An assembly's file (ECMA-335 II.25): its metadata, its IL, and what its debug directory says of its PDB.
// ReadyToRun keeps all three. Everything points into the caller's bytes.
#pragma once

#include "base/buffer.h"
#include "symbols/metadata.h"

#define PE_CHECKSUM_SIZE 32

struct pe_file {
	struct reader bytes, sections;
	uint16_t machine;
	struct reader metadata;
	struct reader native_header; // of ReadyToRun code; empty or failed if there is none
	const uint8_t *pdb_guid;     // NULL if it was built without symbols
	const char *pdb_path;        // set with pdb_guid
	const uint8_t *pdb_checksum; // the SHA-256 of its Portable PDB, or NULL
	struct reader embedded_pdb;  // still compressed; empty if there is none
};

MUST_USE struct error *pe_init(struct pe_file *pe, struct reader bytes);

MUST_USE struct error *pe_unpack_embedded_pdb(const struct pe_file *pe, struct buffer *pdb);

/** From @rva to the end of its section. */
struct reader pe_bytes_from(const struct pe_file *pe, uint32_t rva);

/** The instructions of row @method of the MethodDef table, or a reader that has failed. @metadata is that of @pe. */
struct reader pe_method_il(const struct pe_file *pe, const struct metadata *metadata, uint32_t method);
