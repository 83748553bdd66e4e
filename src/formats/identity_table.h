// The identity of a snapshot's objects, as the bytes of one record.
#pragma once

#include "formats/record.h"
#include "model/identity.h"

/** Appends to a record that has begun. */
void identity_table_append(struct record_writer *writer, const struct identity *identity);

MUST_USE struct error *identity_table_read(struct reader *r, struct identity *identity);
