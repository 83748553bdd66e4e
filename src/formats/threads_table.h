// A snapshot's threads, locks and await sites, as the bytes of one record.
#pragma once

#include "formats/record.h"
#include "model/snapshot.h"

MUST_USE struct error *threads_table_write(struct record_writer *writer, struct chunk_output *output,
					   const struct snapshot_threads *threads);

MUST_USE struct error *threads_table_read(struct reader *r, struct snapshot *snapshot, uint32_t node_count);
