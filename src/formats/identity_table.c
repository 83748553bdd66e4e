#include "formats/identity_table.h"

#include "formats/table_members.h"

#define NUMBERS_IN_RUN 4

struct error *identity_table_write(struct record_writer *writer, struct chunk_output *output,
				   const struct identity *identity)
{
	record_begin(writer, output, CHUNK_IDENTITY, 0);
	buffer_append_varint(&writer->bytes, identity->series);
	buffer_append_varint(&writer->bytes, identity->number);
	buffer_append_varint(&writer->bytes, identity->gaps);
	buffer_append_varint(&writer->bytes, identity->runs.count);
	struct identity_run last = { 0 };
	VEC_FOR_EACH (run, &identity->runs) {
		buffer_append_varint(&writer->bytes, run->address - (last.address + last.size));
		buffer_append_varint(&writer->bytes, run->size);
		append_signed(&writer->bytes, (int64_t)(run->serial - (last.serial + last.size)));
		buffer_append_varint(&writer->bytes, run->doubted_after);
		record_drain(writer);
		last = *run;
	}
	return record_end(writer);
}

struct error *identity_table_read(struct reader *r, struct identity *identity)
{
	identity->series = reader_varint(r);
	identity->number = read_u32(r);
	identity->gaps = read_u32(r);
	struct identity_run run = { 0 };
	for (size_t left = reader_checked_count(r, reader_varint(r), NUMBERS_IN_RUN); left && !r->failed; left--) {
		uint64_t end = run.address + run.size, next_serial = run.serial + run.size;
		r->failed |= __builtin_add_overflow(end, reader_varint(r), &run.address);
		run.size = reader_varint(r);
		run.serial = next_serial + (uint64_t)read_signed(r);
		run.doubted_after = read_u32(r);
		r->failed |= run.size > UINT64_MAX - MAX(run.address, run.serial);
		identity_run_vec_push(&identity->runs, run);
	}
	return r->failed ? error_corrupt("the identities of its objects make no sense") : NULL;
}
