// All that heapwhy knows of the private fields of library types, as one table. Names differ between runtimes, so a
// row lists every spelling; tests/e2e/test_paths.py checks the rows against each supported runtime.
#pragma once

#include "model/type.h"

enum known_role {
	KNOWN_PLAIN,
	KNOWN_COLLECTION, // holds any number of elements, through arrays and parts
	KNOWN_PART,       // a node, segment or table inside a collection
	KNOWN_ASYNC_CALL, // holds the locals of an async method; its last type argument is the state machine
	KNOWN_LOADER,     // holds the statics of collectible types
};

/** The machinery that a type belongs to, where a finding has something particular to say about it. */
enum known_mechanism {
	MECHANISM_NONE,
	MECHANISM_TIMER_QUEUE,
	MECHANISM_DELAY, // the task of Task.Delay
	MECHANISM_TOKEN_SOURCE,
	MECHANISM_LINKED_TOKEN_SOURCE,
	MECHANISM_LOAD_CONTEXT,
	MECHANISM_EXECUTION_CONTEXT,
	MECHANISM_STRING_BUILDER,
	MECHANISM_QUEUE, // between producers and a consumer
	MECHANISM_WEAK_TABLE,
	MECHANISM_SOCKET,
	MECHANISM_SOCKET_HANDLE,
	MECHANISM_POOL, // keeps idle objects, as many as were once in use at a time
};

/** The pools that can keep much memory. */
enum known_pool {
	POOL_NONE,
	POOL_SHARED_ARRAYS,
	POOL_OWN_ARRAYS,
	POOL_KESTREL,
	POOL_KIND_COUNT,
};

/** A list of fields is their names, as type_describe_reference() gives them, with spaces between. NULL is empty. */
struct known_type {
	const char *name; // without type arguments
	enum known_role role;
	enum known_mechanism mechanism;
	enum known_pool pool;
	const char *inner;      // the references that lead to its own insides, not to elements
	const char *incidental; // the references that lead back or sideways, to objects that others own
	const char *count;      // its arrays use this many elements...
	const char *count_less; // ...less this many
};

/** The row of @type, one of @types, or of its nearest base class that has one. Never NULL: the rest are plain. */
const struct known_type *known_type_of(const struct type_vec *types, const struct type *type);

/** Where field names are missing: whether a reference from an @owner to a @target of @shape is among its `inner`. */
bool known_is_inner_by_type(const struct known_type *owner, const struct known_type *target, enum type_shape shape);

bool known_list_has(const char *list, const char *field);

/** The first field of @type that @list names, or NULL. */
const struct field *known_list_find(const char *list, const struct type *type);

/** Whether @field of @type, one of @types, is a counter or state that holds no user data, and so survives --redact. */
bool known_field_is_safe(const struct type_vec *types, const struct type *type, const struct field *field);

/** A delegate's code pointers. A static method is in the first, and the second is then a stub. */
#define KNOWN_DELEGATE_STATIC_CODE "_methodPtrAux"
#define KNOWN_DELEGATE_CODE "_methodPtr"
/** Set in a delegate that combines several others, such as an event with more than one handler. */
#define KNOWN_DELEGATE_LIST "_invocationList"
/** The object whose method a delegate calls. */
#define KNOWN_DELEGATE_TARGET "_target"

#define KNOWN_SOCKET "System.Net.Sockets.Socket"

enum known_disposal {
	DISPOSAL_NONE,   // it has no finalizer, or the framework lets that run by design, as for a WeakReference
	DISPOSAL_OBJECT, // Dispose() is meant to spare it its finalizer
	DISPOSAL_HANDLE, // the same, and it keeps something of the system's open
};

/** Of @type, one of @types. */
enum known_disposal known_disposal_of(const struct type_vec *types, const struct type *type);

/** Whether the objects of @type, one of @types, are boxes of structs, numbers or enums. */
bool known_is_box(const struct type_vec *types, const struct type *type);

/** Whether @field of a delegate type holds a code pointer, which a capture should look up the method of. */
bool known_field_is_code_pointer(const struct type *type, const struct field *field);

/** The rest of @type_name from its last type argument on, or all of it if it has none. */
const char *known_last_type_argument(const char *type_name);

/**
 * Appends "Shop.Worker.Run" if @type_name is the state machine of that async method or iterator, or the task that
 * holds one.
 */
bool known_describe_call(const char *type_name, struct buffer *text);

/** The length of "Shop.Worker" if @type_name is the compiler's class for the variables of its lambdas; else 0. */
size_t known_closure_owner_length(const char *type_name);

/** Appends "local orders in Shop.Worker.Run" if @field of such a type is one of the method's variables. */
bool known_describe_variable(const char *type_name, const char *field, struct buffer *text);
