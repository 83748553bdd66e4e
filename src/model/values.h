// What a snapshot keeps of an object besides its references.
//
//	an object                   its words that are no references, after the type pointer
//	a string                    a hash of all characters, then the first 100
//	an array of primitives      a hash of all elements
//	an array of structs         the words of the first 100 elements that are no references; before them, if the
//	                            struct has no reference, a hash of all elements
//	an array of references      nothing
//
// Where all characters or elements are kept, the hash may be 0 and is then worked out from them: no hash compresses.
// A redacted snapshot has the same layout, with zeros for all but the fields that known_types.h lists as safe.
#pragma once

#include "base/hash.h"
#include "model/snapshot.h"

#define VALUES_KEPT_ELEMENTS 100
#define VALUES_HASH_SIZE 8

/** An object's values are `fixed` bytes, then `per_element` bytes for each element that is kept. */
struct values_layout {
	uint32_t fixed, per_element;
};

struct values_layout values_layout_of(const struct type *type);

static inline uint64_t values_size(struct values_layout layout, uint32_t length)
{
	return layout.fixed + (uint64_t)layout.per_element * MIN(length, VALUES_KEPT_ELEMENTS);
}

static inline bool values_are_whole(struct values_layout layout, uint32_t length)
{
	return layout.per_element && length <= VALUES_KEPT_ELEMENTS;
}

/** Of a string or array whose @values start with a hash. */
static inline uint64_t values_hash_at(const uint8_t *values, struct values_layout layout, uint32_t length)
{
	uint64_t hash;
	memcpy(&hash, values, sizeof(hash));
	if (hash || !values_are_whole(layout, length))
		return hash;
	return hash_bytes(values + VALUES_HASH_SIZE, (size_t)length * layout.per_element);
}

/** Where @field lies in the values of an object, or of one element. False if it is a reference or overlaps one. */
bool values_locate_field(const struct type *type, const struct field *field, uint32_t *ret);

// The rest need PART_VALUES, and return false where the value was not kept or is redacted.

/** A field's bits, sign-extended for signed kinds. @element is 0 except in arrays. */
bool values_read_field(const struct snapshot *snapshot, uint32_t node, const struct field *field, uint32_t element,
		       uint64_t *ret);

/** The same for a field that is known to survive redaction, which saves asking. */
bool values_read_safe_field(const struct snapshot *snapshot, uint32_t node, const struct field *field, uint32_t element,
			    uint64_t *ret);

/** Appends the kept characters of a string, as UTF-8. */
bool values_read_string(const struct snapshot *snapshot, uint32_t node, struct buffer *text);

bool values_read_hash(const struct snapshot *snapshot, uint32_t node, uint64_t *ret);

/** The same without checks, for a loop over the strings of a snapshot that is not redacted. @span is that of @node. */
static inline uint64_t values_string_hash(const struct snapshot *snapshot, const struct span *span, uint32_t node)
{
	const struct graph *graph = &snapshot->graph;
	const struct values_layout layout = { VALUES_HASH_SIZE, snapshot_type_of(snapshot, node)->component_size };
	return values_hash_at(graph->values + span->values_start + graph->value_offset[node], layout,
			      graph->length[node]);
}

/** The object that a reference field of @node points to, or NODE_NONE. Needs PART_SLOTS instead. */
uint32_t values_follow_field(const struct snapshot *snapshot, uint32_t node, const struct field *field);

/** The same by its name. @node may lack that field, or be NODE_NONE. */
uint32_t values_follow_named(const struct snapshot *snapshot, uint32_t node, const char *name);
