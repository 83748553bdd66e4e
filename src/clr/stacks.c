// Roots on threads' stacks.
#include "clr/stack_walk.h"

static void add_root(struct snapshot *snapshot, const struct stack_walk *walk, const struct walked_thread *thread,
		     const struct walked_reference *reference)
{
	const struct frame *method = reference->method == METHOD_NONE ? NULL : &walk->methods[reference->method];
	const char *doubt = reference->conservative ? " (conservative)" : "";
	struct root root = {
		.name = method && method->function
				? string_pool_format(&snapshot->strings, "local in %s%s", method->function, doubt)
				: string_pool_format(&snapshot->strings, "thread stack%s", doubt),
		.node = reference->node,
		.thread_id = thread->managed->id,
		.kind = reference->conservative ? ROOT_CONSERVATIVE : ROOT_LOCAL,
		.in_framework = !method || method->in_framework,
	};
	root_vec_push(&snapshot->roots, root);
}

struct error *stacks_read(struct heap *heap)
{
	struct snapshot *snapshot = heap->snapshot;
	AUTO(stack_walk_deinit) struct stack_walk walk = { 0 };
	TRY(stack_walk_init(&walk, heap));
	size_t unwalked = 0;
	VEC_FOR_EACH (thread, &walk.threads) {
		unwalked += thread->lacks_frames && !thread->managed->cooperative;
		VEC_FOR_EACH (reference, &thread->references)
			add_root(snapshot, &walk, thread, reference);
	}
	if (!walk.threads.count)
		snapshot_warn(snapshot,
			      "none of the runtime's threads was found, so objects that only locals hold look dead");
	if (unwalked)
		snapshot_warn(snapshot,
			      "the runtime could not walk the whole stacks of %zu threads, whose frames and locals are "
			      "uncertain",
			      unwalked);
	if (heap->wants_threads)
		threads_describe(heap, &walk);
	return NULL;
}
