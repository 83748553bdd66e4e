// The types and modules that a trace's events describe, for heap_walk.c. They come before, among and after the objects.
#pragma once

#include "formats/bare_heap.h"
#include "formats/heap_walk.h"

struct walk_type {
	const char *name;
	uint64_t module, first_parameter; // of an array, its element's type
	uint32_t token, flags;
};
DEFINE_VEC(walk_type_vec, struct walk_type);

struct walk_module;
DEFINE_VEC(walk_module_vec, struct walk_module *);

/** Zeroed but for `input`, it is empty and ready. */
struct walk_types {
	const struct heap_walk_input *input;
	uint32_t unnamed; // types that were used and never described
	// Private:
	struct string_pool strings;
	struct walk_type_vec types;
	struct walk_module_vec modules;
	struct map type_by_id, module_by_id, index_by_id;
};

void walk_types_deinit(struct walk_types *types);

/** Each takes the payload of one event, and leaves @r failed if it is too short. */
void walk_types_read_types(struct walk_types *types, struct reader *r);
void walk_types_read_module(struct walk_types *types, struct reader *r);

/** The index in @heap's snapshot of the type with this @id, which is added on first use. See bare_heap_add_type(). */
uint32_t walk_types_index(struct walk_types *types, uint64_t id, uint32_t unit, struct bare_heap *heap);
