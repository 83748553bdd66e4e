// The record of a snapshot's memory map.
#pragma once

#include "formats/record.h"
#include "model/snapshot.h"

MUST_USE struct error *memory_table_write(struct record_writer *writer, struct chunk_output *output,
					  const struct memory_map *map);

MUST_USE struct error *memory_table_read(struct reader *r, struct snapshot *snapshot);
