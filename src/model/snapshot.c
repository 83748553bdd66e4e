#include "model/snapshot.h"

#include "base/big_array.h"
#include "base/bitset.h"

#define MARK_QUEUE 32

const char *snapshot_mode_name(enum snapshot_mode mode)
{
	static const char *const names[SNAPSHOT_MODE_COUNT] = { "copy", "stream", "core", "dump", "events", "gcdump" };
	return names[mode];
}

struct snapshot *snapshot_create(void)
{
	struct snapshot *snapshot = xcalloc(1, sizeof(*snapshot));
	snapshot->process.name = snapshot->process.runtime = string_pool_add(&snapshot->strings, "");
	return snapshot;
}

void snapshot_destroy(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	array_cache_close(snapshot->cache);
	memo_destroy(snapshot->memo);
	VEC_FOR_EACH (type, &snapshot->types)
		type_deinit(type);
	type_vec_deinit(&snapshot->types);
	root_vec_deinit(&snapshot->roots);
	u32_vec_deinit(&snapshot->unsuppressed);
	text_vec_deinit(&snapshot->labels);
	text_vec_deinit(&snapshot->warnings);
	code_name_vec_deinit(&snapshot->code_names);
	snapshot_threads_deinit(&snapshot->threads);
	origins_deinit(&snapshot->origins);
	identity_run_vec_deinit(&snapshot->identity.runs);
	memory_map_deinit(&snapshot->memory);
	graph_deinit(&snapshot->graph);
	string_pool_deinit(&snapshot->strings);
	free(snapshot);
}

void snapshot_warn(struct snapshot *snapshot, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	text_vec_push(&snapshot->warnings, string_pool_add(&snapshot->strings, text));
}

struct error *snapshot_check_types(const struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->types.count; i++) {
		const struct type *type = &snapshot->types.items[i];
		if (!type_is_sound(type) || (type->parent != TYPE_NONE && type->parent >= i))
			return error_corrupt("type %s has an impossible layout", type->name);
	}
	return NULL;
}

struct error *snapshot_check_roots(const struct snapshot *snapshot)
{
	VEC_FOR_EACH (root, &snapshot->roots)
		if (root->node >= snapshot->graph.node_count || root->kind >= ROOT_KIND_COUNT)
			return error_corrupt("root %s points outside the heap graph", root->name);
	return NULL;
}

uint32_t *snapshot_name_types(const struct snapshot *snapshot, struct string_pool *names)
{
	uint32_t *ids = xcalloc(snapshot->types.count, sizeof(*ids));
	for (size_t i = 0; i < snapshot->types.count; i++)
		ids[i] = string_pool_id(names, snapshot->types.items[i].name, SIZE_MAX);
	return ids;
}

const char *snapshot_slot_label(const struct snapshot *snapshot, uint32_t slot)
{
	if (slot < SLOT_FIRST_LABEL)
		return NULL;
	if (slot == SLOT_DEPENDENT_HANDLE)
		return "(dependent handle)";
	if (slot == SLOT_COLLECTIBLE_TYPE)
		return "(collectible type)";
	uint32_t index = slot - SLOT_FIRST_LABEL;
	return index < snapshot->labels.count ? snapshot->labels.items[index] : "(unknown)";
}

void snapshot_describe_slot(const struct snapshot *snapshot, const struct type *type, uint32_t slot, bool with_index,
			    struct buffer *text)
{
	const char *label = snapshot_slot_label(snapshot, slot);
	if (label)
		buffer_append_text(text, label);
	else
		type_describe_reference(type, slot, with_index, text);
}

const char *snapshot_code_name(const struct snapshot *snapshot, uint64_t address)
{
	const struct code_name *found = VEC_FLOOR(&snapshot->code_names, address);
	return found && found->address == address ? found->name : NULL;
}

struct liveness {
	struct memo_entry *loan;
	uint64_t *live;
};

/** Nodes go from the stack through a short queue, in which their waits for memory overlap. */
static void mark_from(const struct graph *graph, uint64_t *restrict live, uint32_t *restrict stack, size_t depth)
{
	const uint32_t *edge_start = graph->edge_start, *edge_target = graph->edge_target;
	uint32_t queue[MARK_QUEUE];
	for (size_t head = 0, tail = 0; depth || head < tail;) {
		while (depth && tail - head < MARK_QUEUE) {
			queue[tail++ % MARK_QUEUE] = stack[--depth];
			__builtin_prefetch(&edge_start[stack[depth]]);
		}
		__builtin_prefetch(&edge_target[edge_start[queue[(head + tail) / 2 % MARK_QUEUE]]]);
		uint32_t node = queue[head++ % MARK_QUEUE];
		for (uint32_t edge = edge_start[node], end = edge_start[node + 1]; edge < end; edge++) {
			uint32_t target = edge_target[edge];
			if (bitset_has(live, target))
				continue;
			bitset_add(live, target);
			stack[depth++] = target;
		}
	}
}

static struct error *mark_live(void *value, const struct snapshot *snapshot, const void *argument)
{
	(void)argument;
	const struct graph *graph = &snapshot->graph;
	AUTO(drop_big_array) uint64_t *live = NULL;
	AUTO(drop_big_array) uint32_t *pending = NULL;
	TRY(BIG_ARRAY_CREATE(&live, bitset_words(graph->node_count)));
	TRY(BIG_ARRAY_CREATE(&pending, graph->node_count));

	size_t depth = 0;
	VEC_FOR_EACH (root, &snapshot->roots) {
		if (!bitset_has(live, root->node))
			pending[depth++] = root->node;
		bitset_add(live, root->node);
	}
	mark_from(graph, live, pending, depth);
	((struct liveness *)value)->live = TAKE(live);
	return NULL;
}

static void release_liveness(void *value)
{
	big_array_destroy(((struct liveness *)value)->live);
}

struct error *snapshot_mark_live(const struct snapshot *snapshot, uint64_t **ret)
{
	static const struct derivation derivation = {
		"Finding the live objects", sizeof(struct liveness), 0, mark_live, release_liveness,
	};
	struct liveness liveness;
	size_t words = bitset_words(snapshot->graph.node_count);
	struct error *error = derived_init(&liveness, &derivation, snapshot, 0, NULL);
	if (!error && !liveness.loan)
		*ret = TAKE(liveness.live);
	else if (!error && !(error = BIG_ARRAY_CREATE(ret, words)))
		memcpy(*ret, liveness.live, words * sizeof(**ret));
	derived_deinit(&liveness, &derivation);
	return error;
}
