// The origins of a snapshot's objects, as the bytes of a record.
#pragma once

#include "formats/record.h"
#include "model/origins.h"

MUST_USE struct error *origins_table_write(struct record_writer *writer, struct chunk_output *output,
					   const struct origins *origins);
MUST_USE struct error *origins_table_read(struct reader *r, struct origins *origins, uint32_t node_count);
