// The identity of a snapshot's objects, as the bytes of one record.
#pragma once

#include "formats/record.h"
#include "model/identity.h"

MUST_USE struct error *identity_table_write(struct record_writer *writer, struct chunk_output *output,
					    const struct identity *identity);

MUST_USE struct error *identity_table_read(struct reader *r, struct identity *identity);
