// A .gcdump as it lies in its file: PerfView's GCHeapDump and MemoryGraph classes in FastSerialization.
// Its nodes are objects, markers such as "[static vars]", and stand-ins for objects that were never described.
#pragma once

#include "base/error.h"
#include "base/reader.h"
#include "base/string_pool.h"

#define GCDUMP_SIGNATURE "\x14\0\0\0!FastSerialization.1"
#define GCDUMP_GENERATIONS 5

struct gcdump_type {
	const char *name, *module; // "" if the file has none
	uint32_t default_size;
	float multiplier; // how many objects each node stands for; above 1 if the heap was sampled
};
DEFINE_VEC(gcdump_type_vec, struct gcdump_type);

struct gcdump_segment {
	uint64_t start, end;
	uint64_t generation_end[GCDUMP_GENERATIONS]; // gen0 to gen2, the large and the pinned heap; the last lies first
};
DEFINE_VEC(gcdump_segment_vec, struct gcdump_segment);

/** It points into the bytes that it was made from. */
struct gcdump_file {
	struct reader bytes;
	struct string_pool strings;
	uint64_t total_size;
	uint32_t root, node_count;
	uint64_t reference_count;
	struct gcdump_type_vec types;
	struct gcdump_segment_vec segments;
	const char *process, *tool, *log; // "" if unknown
	uint32_t pid;
	int64_t taken_at; // nanoseconds since 1970, or 0; PerfView writes its local time
	uint64_t resident_bytes;
	// Private:
	size_t offsets_at, bodies_at, bodies_end, addresses_at;
};

struct gcdump_node {
	uint32_t type, size, child_count;
	bool is_undefined;
	// Private:
	uint32_t index;
	struct reader children;
};

bool gcdump_recognise(int fd);

/** Checks every node, so that the functions below cannot fail. @name is for messages. Deinitialise it either way. */
MUST_USE struct error *gcdump_file_init(struct gcdump_file *file, struct reader bytes, const char *name);
void gcdump_file_deinit(struct gcdump_file *file);

bool gcdump_file_is_sampled(const struct gcdump_file *file);

struct gcdump_node gcdump_file_node(const struct gcdump_file *file, uint32_t index);

/** Call it `child_count` times. */
uint32_t gcdump_node_next_child(struct gcdump_node *node);

uint64_t gcdump_file_address(const struct gcdump_file *file, uint32_t index);
