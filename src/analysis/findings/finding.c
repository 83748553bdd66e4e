#include "analysis/findings/finding.h"

#include "analysis/holder_names.h"
#include "analysis/waits/sync_heap.h"
#include "base/bitset.h"
#include "model/values.h"

/** The most particular first. The last recognises anything. */
static finding_explainer *const explainers[] = {
	explain_timer_queue,    explain_token_registrations,
	explain_keeper,         explain_event,
	explain_load_contexts,  explain_threads,
	explain_async_locals,   explain_sockets,
	explain_growing_holder,
};

uint32_t hold_find_mechanism(const struct holder_tree *tree, const struct hold *hold, enum known_mechanism mechanism)
{
	uint32_t found = HOLDER_NONE;
	for (uint32_t holder = hold->subject; holder >= hold->holder && !holder_is_root(tree, holder);
	     holder = tree->holders[holder].parent)
		if (holder_type_of(tree, holder)->known->mechanism == mechanism)
			found = holder;
	return found;
}

/** Whether @delegate is one that keeps the subjects of @hold alive, among others of the same event. */
static bool leads_to_subject(const struct evidence *evidence, const struct hold *hold, uint32_t delegate)
{
	const struct assigned_heap *heap = evidence->heap;
	const struct holder_tree *tree = evidence->growth->tree;
	uint32_t holder = heap->holder_of[delegate], below = hold->subject;
	if (below == holder || tree->holders[below].inside)
		return true;
	while (tree->holders[below].parent != holder)
		below = tree->holders[below].parent;
	uint32_t target = values_follow_named(heap->snapshot, delegate, KNOWN_DELEGATE_TARGET);
	return target != NODE_NONE && holder_type_of(tree, below) == holder_type_of(tree, heap->holder_of[target]);
}

/** The method that most of the delegates on the way to the subject call, or NULL. */
static const char *find_handler(const struct evidence *evidence, const struct hold *hold)
{
	const struct assigned_heap *heap = evidence->heap;
	const struct holder_tree *tree = evidence->growth->tree;
	uint32_t delegates = hold->subject;
	while (delegates > hold->holder && !holder_type_of(tree, delegates)->is_delegate)
		delegates = tree->holders[delegates].parent;
	unsigned needed = PART_VALUES | PART_SLOTS;
	if (!growth_multiplies(evidence->growth, delegates) || !holder_type_of(tree, delegates)->is_delegate ||
	    (heap->snapshot->graph.parts & needed) != needed)
		return NULL;

	AUTO(map_deinit) struct map votes = { 0 };
	const char *commonest = NULL;
	uint32_t most = 0;
	for (uint32_t node = 0; node < heap->snapshot->graph.node_count; node++) {
		if (heap->holder_of[node] != delegates || !bitset_has(heap->spanning.live, node))
			continue;
		const char *method = delegate_method_name(heap->snapshot, node);
		if (!method || !leads_to_subject(evidence, hold, node))
			continue;
		uint32_t *count = map_entry(&votes, (uintptr_t)method);
		*count = *count == MAP_ABSENT ? 1 : *count + 1;
		if (*count > most) {
			most = *count;
			commonest = method;
		}
	}
	return commonest ? string_pool_add(evidence->strings, commonest) : NULL;
}

static struct named_path describe_hold(const struct evidence *evidence, const struct hold *hold)
{
	const struct holder_tree *tree = evidence->growth->tree;
	AUTO(buffer_deinit) struct buffer name = { 0 };
	holder_append_name(tree, hold->holder, &name);
	struct path path = path_to_holder(tree, hold->subject);
	path.count = (int64_t)hold->count;
	path.bytes = (int64_t)hold->bytes;
	return (struct named_path){ string_pool_add(evidence->strings, buffer_text(&name)), path, hold->holder };
}

const char *finding_verb(const struct evidence *evidence)
{
	static const char *const verbs[] = {
		[GROWTH_STEADY] = "keeps filling with",
		[GROWTH_NET] = "has gained",
		[GROWTH_SIZE] = "holds",
	};
	return verbs[evidence->test];
}

const char *finding_describe_objects(const struct evidence *evidence, const char *type)
{
	AUTO(buffer_deinit) struct buffer method = { 0 };
	if (known_describe_call(type, &method))
		return string_pool_format(evidence->strings, "calls of %s", buffer_text(&method));
	int owner = (int)known_closure_owner_length(type);
	if (owner)
		return string_pool_format(evidence->strings, "closures of %.*s", owner, type);
	return string_pool_format(evidence->strings, "%s objects", type);
}

struct finding finding_explain(const struct evidence *evidence, const struct suspect *suspect)
{
	const struct hold *lead = &suspect->holds.items[0];
	const struct holder_type *subject = holder_type_of(evidence->growth->tree, lead->subject);
	struct finding finding = {
		.handler = find_handler(evidence, lead),
		.type = subject->name,
		.objects = finding_describe_objects(evidence, subject->name),
		.is_undecided = suspect->is_undecided,
		.is_users_type = subject->rank == RANK_USER,
		.is_users_holder = holder_is_users(evidence->growth->tree, lead->holder),
		.trend = suspect->trend,
		.stack = STACK_NONE,
	};
	if (finding.handler && known_closure_owner_length(subject->name))
		finding.objects = string_pool_format(evidence->strings, "closures of %s", finding.handler);
	finding.name = named_path_vec_push(&finding.holders, describe_hold(evidence, lead))->holder;
	for (size_t i = 1; i < suspect->holds.count; i++)
		named_path_vec_push(&finding.holders, describe_hold(evidence, &suspect->holds.items[i]));
	if (evidence->test != GROWTH_SIZE)
		finding.counted = count_sockets(&suspect->trend);
	for (size_t i = 0; i < ARRAY_LENGTH(explainers); i++)
		if (explainers[i](evidence, suspect, &finding))
			break;
	finding.name = finding.holders.items[0].holder; // which an explainer may have replaced
	return finding;
}

void finding_deinit(struct finding *finding)
{
	VEC_FOR_EACH (holder, &finding->holders)
		path_deinit(&holder->path);
	named_path_vec_deinit(&finding->holders);
	text_vec_deinit(&finding->evidence);
	text_vec_deinit(&finding->values);
	figure_vec_deinit(&finding->figures);
}

struct finding finding_vec_take(struct finding_vec *findings, struct finding *finding)
{
	struct finding taken = *finding;
	findings->count--;
	memmove(finding, finding + 1, (size_t)(findings->items + findings->count - finding) * sizeof(*finding));
	return taken;
}

void finding_vec_drop(struct finding_vec *findings, struct finding *finding)
{
	struct finding taken = finding_vec_take(findings, finding);
	finding_deinit(&taken);
}
