// Everything of a snapshot but its graph, as the bytes of records. Each table's two directions stand side by side.
#pragma once

#include "formats/record.h"
#include "model/block.h"

/** The pointer size and the process: how both a segment's header and a snapshot's facts begin. */
void snapshot_tables_append_process(struct buffer *bytes, const struct process_identity *process);

MUST_USE struct error *snapshot_tables_write(struct record_writer *writer, struct chunk_output *output,
					     const struct snapshot *snapshot, const struct graph_extent *extent);

/** The kinds of the tables are CHUNK_FACTS to this one. */
#define CHUNK_LAST_TABLE CHUNK_NAMES

/** Adds one table to @snapshot. The facts, which also give *@extent, must be the first. */
MUST_USE struct error *snapshot_tables_read(enum chunk_kind kind, struct reader *r, struct snapshot *snapshot,
					    struct graph_extent *extent);
