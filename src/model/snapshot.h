// One heap at one moment: the graph, and the types, roots and facts that give it meaning.
// Every string belongs to `strings`, comes from the target, and may hold any byte but NUL.
#pragma once

#include "base/array_cache.h"
#include "base/error.h"
#include "base/string_pool.h"
#include "model/graph.h"
#include "model/identity.h"
#include "model/memo.h"
#include "model/memory_map.h"
#include "model/origins.h"
#include "model/threads.h"
#include "model/type.h"

/** From the most telling to the least: where several roots reach an object, an earlier kind explains it better. */
enum root_kind {
	ROOT_STATIC,
	ROOT_THREAD_STATIC,
	ROOT_HANDLE,
	ROOT_FINALIZATION_QUEUE,
	ROOT_LOCAL,
	ROOT_RUNTIME,      // string literals, type objects, the runtime's own tables
	ROOT_CONSERVATIVE, // a word on a running thread's stack that looks like a reference, and may be stale
	ROOT_KIND_COUNT,
};

struct root {
	const char *name; // "static Shop.Customers", "local in Shop.Main", "pinned handle"; shared by many roots
	uint32_t node;
	uint32_t thread_id; // as the target numbers its threads, or 0
	enum root_kind kind;
	bool in_framework; // the field or method is .NET's own, or there is none
};
DEFINE_VEC(root_vec, struct root);

/** What a delegate's code pointer means. */
struct code_name {
	uint64_t address;
	const char *name; // "Shop.Cart.OnPriceChanged"
};
DEFINE_VEC(code_name_vec, struct code_name);

enum snapshot_mode {
	SNAPSHOT_COPY,
	SNAPSHOT_STREAM,
	SNAPSHOT_CORE,
	SNAPSHOT_DUMP,
	SNAPSHOT_EVENTS,
	SNAPSHOT_GCDUMP,
	SNAPSHOT_MODE_COUNT,
};

/** "copy", "stream", "core", "dump", "events" or "gcdump". */
const char *snapshot_mode_name(enum snapshot_mode mode);

struct process_identity {
	uint32_t pid;
	int64_t started_at;  // nanoseconds since 1970, or 0 if unknown
	const char *name;    // "Shop.Api"
	const char *runtime; // "8.0.15"
};

struct snapshot {
	struct string_pool strings;
	struct process_identity process;
	int64_t taken_at;    // nanoseconds since 1970; for a core, the file's time of last change
	int64_t pause;       // nanoseconds that the target's longest stop took; 0 for a core
	int64_t total_pause; // of all stops, those of tries that were given up included
	uint32_t stop_count;
	enum snapshot_mode mode;
	bool redacted;
	bool bare;                            // from a .gcdump or heap events: all its types are TYPE_BARE
	bool estimated;                       // a sample of the heap: see type_weight()
	uint64_t resident_bytes, limit_bytes; // of the process and of its cgroup; 0 if unknown or none

	uint64_t object_count, object_bytes; // live and dead
	uint64_t dangling_references;        // from live objects to no object: 0, unless a core was taken at a bad time
	struct text_vec warnings;            // whatever makes this snapshot incomplete

	struct type_vec types;
	struct root_vec roots;
	struct text_vec labels;          // "static Plugin.Cache": the statics of collectible types are edges, not roots
	struct code_name_vec code_names; // by address
	struct snapshot_threads threads;
	struct origins origins;
	struct identity identity;
	struct memory_map memory;
	struct graph graph;

	// Rising: the objects with a finalizer that GC.SuppressFinalize was not called for, as Dispose() does.
	struct u32_vec unsuppressed;
	bool knows_unsuppressed;

	struct memo *memo;         // of a snapshot that stays loaded for many questions, or NULL
	struct array_cache *cache; // where its trees are kept for the next command, or NULL
};

struct snapshot *snapshot_create(void);
/** Accepts NULL. */
void snapshot_destroy(struct snapshot *snapshot);

static inline void drop_snapshot(struct snapshot **snapshot)
{
	snapshot_destroy(*snapshot);
}

PRINTF_LIKE(2) void snapshot_warn(struct snapshot *snapshot, const char *format, ...);

/** Fails unless every type is sound and comes after its base class. */
MUST_USE struct error *snapshot_check_types(const struct snapshot *snapshot);

/** Fails unless every root is of a known kind and points into the graph. */
MUST_USE struct error *snapshot_check_roots(const struct snapshot *snapshot);

static inline const struct type *snapshot_type_of(const struct snapshot *snapshot, uint32_t node)
{
	return &snapshot->types.items[snapshot->graph.type[node]];
}

static inline uint64_t snapshot_size_of(const struct snapshot *snapshot, uint32_t node)
{
	return type_object_size(snapshot_type_of(snapshot, node), snapshot->graph.length[node]);
}

static inline uint32_t snapshot_weight_of(const struct snapshot *snapshot, uint32_t node)
{
	return UNLIKELY(snapshot->estimated) ? type_weight(snapshot_type_of(snapshot, node)) : 1;
}

/** Whether so many of its references lead nowhere that no verdict can rest on it. */
static inline bool snapshot_is_unsound(const struct snapshot *snapshot)
{
	const uint64_t objects_per_dangling = 1000;
	return snapshot->dangling_references > snapshot->object_count / objects_per_dangling;
}

/** By type: the id of its name in @names, to free(). Types of one name share it. */
NEVER_NULL uint32_t *snapshot_name_types(const struct snapshot *snapshot, struct string_pool *names);

/** The label that @slot stands for, or NULL if it is a place in the object. */
const char *snapshot_slot_label(const struct snapshot *snapshot, uint32_t slot);

/** Appends the name of the reference at @slot in an object of @type. See type_describe_reference(). */
void snapshot_describe_slot(const struct snapshot *snapshot, const struct type *type, uint32_t slot, bool with_index,
			    struct buffer *text);

/** The method at a delegate's code pointer, or NULL. */
const char *snapshot_code_name(const struct snapshot *snapshot, uint64_t address);

/** The nodes that roots reach, as a bitset in a big array that the caller owns. */
MUST_USE struct error *snapshot_mark_live(const struct snapshot *snapshot, uint64_t **ret);
