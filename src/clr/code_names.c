#include "clr/code_names.h"

#include "clr/heap.h"
#include "process/live_memory.h"

#define MOST_RETRIES 3

struct code_names {
	struct live_memory memory;
	struct heap heap; // with no objects, and a snapshot that only holds strings
	struct u64_vec unlisted_modules;
};

struct error *code_names_create(const struct process *process, const char *dac_path, struct symbols *symbols,
				struct code_names **ret)
{
	struct code_names *names = xcalloc(1, sizeof(*names));
	names->memory = LIVE_MEMORY_NONE;
	names->heap = (struct heap){ .snapshot = snapshot_create(),
				     .symbols = symbols,
				     .unlisted_modules = &names->unlisted_modules };
	struct runtime runtime;
	struct error *error = live_memory_init(&names->memory, process);
	if (!error && !runtime_identify(&process->mappings, &names->memory.memory, &runtime))
		error = error_not_found("process %d does not run .NET", process->pid);
	const struct dac_search search = { &runtime, &process->mappings, { .root = process->root }, dac_path };
	if (!error)
		error = dac_create(&search, &names->memory.memory, &names->heap.dac);
	if (error)
		code_names_destroy(names);
	else
		*ret = names;
	return error;
}

void code_names_destroy(struct code_names *names)
{
	if (!names)
		return;
	dac_destroy(names->heap.dac);
	snapshot_destroy(names->heap.snapshot);
	module_vec_deinit(&names->heap.modules);
	u64_vec_deinit(&names->unlisted_modules);
	live_memory_deinit(&names->memory);
	free(names);
}

struct error *code_names_refresh(struct code_names *names, bool was_unloaded)
{
	if (was_unloaded)
		names->heap.modules.count = 0;
	return dac_look_at(names->heap.dac, &names->memory.memory, NULL);
}

static bool are_all_named(const struct frame *frames, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!frames[i].function)
			return false;
	return true;
}

struct error *code_names_find_methods(struct code_names *names, const struct u64_vec *return_addresses,
				      struct frame *frames, const char **other_lines)
{
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	VEC_FOR_EACH (address, return_addresses)
		question_vec_push(&questions, (struct dac_question){ *address - 1, DAC_METHOD_BY_CODE_WITH_OFFSET });
	for (unsigned retries = 0;; retries++) {
		TRY(methods_name_with_other_lines(&names->heap, &questions, frames, other_lines));
		if (retries == MOST_RETRIES || are_all_named(frames, questions.count))
			return NULL;
		// The DAC keeps the pages that it has read, while the runtime may move a growing table of methods.
		TRY(code_names_refresh(names, false));
	}
}

struct type_naming {
	struct heap *heap;
	const char **types;
};

static void take_type(void *context, size_t index, struct reader *answer, bool succeeded)
{
	const struct type_naming *naming = context;
	AUTO(buffer_deinit) struct buffer name = { 0 };
	struct dac_type type;
	naming->types[index] = NULL;
	if (succeeded && DAC_NEXT(answer, &type))
		naming->types[index] = types_name(naming->heap, &type, dac_read_name(answer, &name));
}

struct error *code_names_find_types(struct code_names *names, const struct u64_vec *method_tables, const char **types)
{
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	VEC_FOR_EACH (table, method_tables)
		question_vec_push(&questions,
				  (struct dac_question){
					  method_table_is_plausible(&names->memory.memory, *table) ? *table : 0, 0 });
	struct type_naming naming = { &names->heap, types };
	TRY(dac_ask_each(names->heap.dac, DAC_TYPE, &questions, take_type, &naming));
	if (!names->unlisted_modules.count)
		return NULL;
	// A type without a name is called after its assembly.
	TRY(modules_read_unlisted(&names->heap));
	return dac_ask_each(names->heap.dac, DAC_TYPE, &questions, take_type, &naming);
}
