// The CSV and JSON files of `dotnet-counters collect`. A file is whole after each flush, however heapwhy ends.
#pragma once

#include "base/file.h"
#include "base/output_file.h"
#include "model/counter.h"

enum counters_format {
	COUNTERS_CSV,
	COUNTERS_JSON,
};

struct counters_file {
	struct output_file output;
	enum counters_format format;
	struct buffer pending;
	uint64_t rows, size; // `size` is of what stays in the file: the end of the JSON is written over
	bool published;
};
#define COUNTERS_FILE_NONE ((struct counters_file){ .output = OUTPUT_FILE_NONE })

/** An older file at @path stays until there is a first row, or until the end. */
MUST_USE struct error *counters_file_init(struct counters_file *file, const char *path, enum counters_format format);

/** Before the first row. */
void counters_file_begin(struct counters_file *file, const char *process_name);
void counters_file_add(struct counters_file *file, const struct counter_reading *reading);
MUST_USE struct error *counters_file_flush(struct counters_file *file);
MUST_USE struct error *counters_file_finish(struct counters_file *file);
void counters_file_deinit(struct counters_file *file);
