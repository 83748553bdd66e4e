// Made-up snapshots for unit tests, built through model/graph_builder like real ones, with all parts.
//
//	struct synthetic *heap = synthetic_create();
//	uint32_t node_type = synthetic_class(heap, "Shop.Node", "Next Name #Id");
//	uint32_t first = synthetic_new(heap, node_type), second = synthetic_new(heap, node_type);
//	synthetic_link(heap, first, "Next", second);
//	synthetic_root(heap, ROOT_STATIC, "static Shop.Head", first);
//	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
//
// Nodes are numbered in the order that they are made. A mistake fails the running cmocka test.
#pragma once

#include <setjmp.h>

#include "model/snapshot.h"

#include <cmocka.h>

/** Fails the test with the error's message, if there is one. */
void assert_ok(struct error *error);

/** The next of a repeatable series of numbers below @limit. Start *@state at any seed. */
uint32_t random_below(uint64_t *state, uint32_t limit);

struct synthetic;

struct synthetic *synthetic_create(void);

/** The snapshot in the making, to change its types, labels or facts. It has no graph yet. */
struct snapshot *synthetic_snapshot(struct synthetic *heap);

// Types. @fields has names between spaces, a word each: references, or with a leading # 64-bit integers. An object
// takes 16 bytes and its fields, an array 24 and its elements. "System." and "Microsoft." types are the framework's.
uint32_t synthetic_class(struct synthetic *heap, const char *name, const char *fields);
/** An array of structs with @fields, or for NULL of references. */
uint32_t synthetic_array_type(struct synthetic *heap, const char *name, const char *fields);

uint32_t synthetic_new(struct synthetic *heap, uint32_t type);
uint32_t synthetic_new_array(struct synthetic *heap, uint32_t type, uint32_t length);
/** A System.String of ASCII @text. */
uint32_t synthetic_new_string(struct synthetic *heap, const char *text);
/** A System.Byte[] that occupies exactly @size bytes: a multiple of 8, and at least 24. */
uint32_t synthetic_new_bytes(struct synthetic *heap, uint32_t size);

/** Objects made from now on are in @generation. They start in GENERATION_2. */
void synthetic_set_generation(struct synthetic *heap, enum generation generation);

void synthetic_link(struct synthetic *heap, uint32_t from, const char *field, uint32_t to);
/** @field is "" in an array of references. */
void synthetic_link_element(struct synthetic *heap, uint32_t array, uint32_t index, const char *field, uint32_t to);
/** For SLOT_DEPENDENT_HANDLE and the like. */
void synthetic_link_slot(struct synthetic *heap, uint32_t from, uint32_t slot, uint32_t to);

/** Sets an integer field of an object. */
void synthetic_set(struct synthetic *heap, uint32_t node, const char *field, int64_t value);

/** The root is the user's, not the framework's; the pointer lasts until the next is added. */
struct root *synthetic_root(struct synthetic *heap, enum root_kind kind, const char *name, uint32_t node);

/** Destroys @heap. The caller owns the snapshot. */
struct snapshot *synthetic_finish(struct synthetic *heap);
