// One heap being read: what the parts of clr/ share while they turn a stopped process into a snapshot.
// heap_reader.h is the way in for others.
#pragma once

#include "clr/object_index.h"
#include "clr/runtime.h"
#include "model/block.h"
#include "symbols/symbols.h"

struct module {
	uint64_t address, index;
	const char *name, *path; // in the snapshot's strings; the path is "" for one that has no file
	bool in_framework;
};
DEFINE_VEC(module_vec, struct module);

/** A change to the edges that an object's own references give. */
struct edge_edit {
	uint64_t node;
	enum edge_edit_kind {
		EDIT_DROP_ALL, // it is one of the runtime's arrays of statics, whose elements have become roots
		EDIT_LABEL,    // the edge at `slot` gets the label `value`
		EDIT_ADD,      // one more edge, at `slot`, to the node `value`
	} kind;
	uint32_t slot, value;
};
DEFINE_VEC(edge_edit_vec, struct edge_edit);

struct heap {
	const struct runtime *runtime;
	const struct runtime_state *state;
	struct dac *dac;
	struct image *image; // NULL where only code is named
	struct snapshot *snapshot;
	bool wants_threads;
	struct symbols *symbols;

	// For the runtime's tables of types, which grow while it runs. The image may hold a few of their pages by
	// chance, and a mix of then and now sends the DAC in circles.
	struct memory *present;

	struct method_tables tables;
	struct object_index index;
	struct module_vec modules;        // by address
	struct u64_vec *unlisted_modules; // or NULL. heap_module() adds those that it is asked for in vain
	struct edge_edit_vec edits;
	struct map runtime_arrays; // the nodes that have an EDIT_DROP_ALL
	uint64_t dangling_roots;
};

/** Never NULL: one that is not listed has a name that says so. */
const struct module *heap_module(const struct heap *heap, uint64_t address);

/** The object that starts exactly at @address. */
static inline bool heap_object_at(const struct heap *heap, uint64_t address, struct heap_object *ret)
{
	return object_index_find(&heap->index, address, ret) && ret->address == address;
}

// The steps, in order, each in the file of its name.

/** Leaves the DAC looking at `present`. */
MUST_USE struct error *modules_read(struct heap *heap);

/** Adds just the heap's unlisted modules. Listing all would take long in a process that keeps making them. */
MUST_USE struct error *modules_read_unlisted(struct heap *heap);

/** Fills the snapshot's types with those that have instances, and their base classes. */
MUST_USE struct error *types_read(struct heap *heap);

/** Makes roots of statics, and labels of those of collectible types. Leaves the DAC looking at the image. */
MUST_USE struct error *statics_read(struct heap *heap);

/** Handles and the finalization queue. */
void handles_read(struct heap *heap);

/** Makes roots of locals, and fills the snapshot's threads if they are wanted. */
MUST_USE struct error *stacks_read(struct heap *heap);

// Shared by those.

/** Appends the method tables of the generic instantiations that @module has loaded. The DAC has no list of them. */
void modules_list_instantiations(struct memory *memory, const struct module *module, struct u64_vec *method_tables);

/** The name of a type in the snapshot's strings, made up if the runtime has none. */
const char *types_name(struct heap *heap, const struct dac_type *type, const char *runtime_name);

/** Appends the name of a field, made up if the runtime has none. */
void types_append_field_name(struct buffer *text, const struct dac_field *field, const char *runtime_name);

/**
 * For each of @questions, which are those of DAC_METHOD, fills the one of @methods that has no `function` yet, and the
 * one of @parameters unless that is NULL. Where there is no method, both stay as they are.
 */
MUST_USE struct error *methods_name(struct heap *heap, const struct question_vec *questions, struct frame *methods,
				    const char **parameters);
/** For a running process, with the other lines of each call (symbols/other_lines.h). Those without stay as they are. */
MUST_USE struct error *methods_name_with_other_lines(struct heap *heap, const struct question_vec *questions,
						     struct frame *methods, const char **other_lines);

/** Adds the await sites of @type to the snapshot, if it is the state machine of an async method and has a PDB. */
void methods_add_await_sites(struct heap *heap, const struct dac_type *type, const char *runtime_name);

/** Fills the snapshot's code names. */
MUST_USE struct error *methods_name_code(struct heap *heap, const struct u64_vec *code_pointers);

/** A root with @address as its node. Nothing for 0; anything else that is no object counts as dangling. */
void heap_add_root(struct heap *heap, uint64_t address, struct root root);

/** The root of what the runtime holds for itself. */
struct root heap_runtime_root(struct heap *heap);

/** Stops showing @array as a holder. Its elements become the runtime's roots, but for the addresses in @named. */
void heap_dissolve_array(struct heap *heap, const struct heap_object *array, const struct map *named);
