// A managed type: its name, its size, and what lies where in its objects.
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

#define TYPE_NONE UINT32_MAX
#define WORD_SIZE 8

// Recordings store the numbers of the enums in model/: add to their ends only.
enum value_kind {
	VALUE_REFERENCE,
	VALUE_BOOL,
	VALUE_CHAR,
	VALUE_I8,
	VALUE_U8,
	VALUE_I16,
	VALUE_U16,
	VALUE_I32,
	VALUE_U32,
	VALUE_I64,
	VALUE_U64,
	VALUE_F32,
	VALUE_F64,
	VALUE_POINTER, // IntPtr, UIntPtr and unmanaged pointers
	VALUE_OPAQUE,  // a struct whose layout the runtime did not give
	VALUE_KIND_COUNT,
};

/** In bytes; 0 for VALUE_OPAQUE. */
unsigned value_kind_size(enum value_kind kind);

/** A field that is no struct. Those of structs are listed in their place, as "outer.inner"; an enum is its number. */
struct field {
	const char *name; // "" for the element of an array of references or primitives
	uint32_t offset;  // in bytes from the object's address; in an array, from the element's start
	enum value_kind kind;
};
DEFINE_VEC(field_vec, struct field);

enum type_shape {
	SHAPE_OBJECT, // also a boxed struct
	SHAPE_STRING,
	SHAPE_ARRAY,
	SHAPE_COUNT,
};

enum type_flag {
	TYPE_FINALIZABLE = 1 << 0,
	TYPE_COLLECTIBLE = 1 << 1,
	TYPE_DELEGATE = 1 << 2,
	TYPE_FRAMEWORK = 1 << 3, // defined by .NET or ASP.NET Core itself, whatever its type arguments
	TYPE_BARE = 1 << 4,      // its layout is unknown. A node's length is then its size, in units of component_size
};

struct type {
	const char *name;     // as in C#. Not unique: an assembly can be loaded twice
	const char *assembly; // "System.Private.CoreLib"; for an array, its element's
	uint32_t parent;      // the base class's index, below this type's own, or TYPE_NONE
	enum type_shape shape;
	uint32_t flags;
	union {
		uint32_t base_size;
		uint32_t weight; // of a bare type: see type_weight()
	};
	uint32_t component_size;
	struct field_vec fields;   // by offset; inherited ones too
	struct u32_vec references; // rising offsets, counted like a field's, of all references: the GC's own list
};
DEFINE_VEC(type_vec, struct type);

void type_deinit(struct type *type);

/** How many objects each node of @type stands for: 1, unless the heap was sampled. Its size is that of them all. */
static inline uint32_t type_weight(const struct type *type)
{
	return type->flags & TYPE_BARE ? type->weight : 1;
}

/** The bytes that an object occupies. @length counts its elements or characters, and is 0 for other objects. */
static inline uint64_t type_object_size(const struct type *type, uint32_t length)
{
	if (UNLIKELY(type->flags & TYPE_BARE))
		return (uint64_t)type->weight * type->component_size * length;
	return align_up(type->base_size + (uint64_t)type->component_size * length, WORD_SIZE);
}

/** Where an array's first element lies. The base size includes the header word before the object's address. */
static inline uint32_t type_data_offset(const struct type *type)
{
	return type->base_size - WORD_SIZE;
}

const struct field *type_find_field(const struct type *type, const char *name);

/** Where a reference lies in its object. */
struct reference_place {
	const struct field *field; // the reference's own, or else the nearest before it, or NULL
	uint32_t past_field;       // bytes from that field (or the start) on: not 0 in an inline array or opaque struct
	uint32_t element;          // in an array
};

/** @word counts words from the object's address. */
struct reference_place type_place_reference(const struct type *type, uint32_t word);

/** Appends "Orders", "key.Name" or "[3].value"; without @with_index, "[].value". A bare type has "[]" or "". */
void type_describe_reference(const struct type *type, uint32_t word, bool with_index, struct buffer *text);

/** Whether the sizes and offsets are possible, so that all functions here and in values.h stay within bounds. */
bool type_is_sound(const struct type *type);
