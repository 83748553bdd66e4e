// Names for methods: those on stacks, and those that delegates call.
#include "clr/cpu.h"
#include "clr/heap.h"
#include "model/activity.h"
#include "symbols/names.h"

#define MOST_RETRIES 3

/** The arrays have an item for each question. */
struct naming {
	struct heap *heap;
	const struct question_vec *questions;
	struct frame *methods;
	const char **parameters;  // may be NULL
	const char **other_lines; // the same
	uint64_t *modules;        // 0 for a method without a name
	struct u32_vec asked;     // the questions that are put to the DAC now, by their numbers
};

static void naming_deinit(struct naming *naming)
{
	free(naming->modules);
	u32_vec_deinit(&naming->asked);
}

static struct assembly_symbols *symbols_of(struct heap *heap, const struct module *module)
{
	// The framework has no PDBs, and an assembly in a bundle is copied to be read.
	bool is_worth_it = *module->path == '/' || (*module->path && !module->in_framework);
	return is_worth_it ? symbols_of_assembly(heap->symbols, module->path, NULL) : NULL;
}

static struct frame frame_of(struct heap *heap, const struct module *module, const char *type_name,
			     const char *full_name)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	names_append_method(&text, type_name, full_name);
	return (struct frame){ .function = string_pool_add(&heap->snapshot->strings, buffer_text(&text)),
			       .assembly = module->name,
			       .in_framework = module->in_framework };
}

static void set_line(struct heap *heap, struct frame *frame, struct source_line source)
{
	frame->file = string_pool_add(&heap->snapshot->strings, source.file);
	frame->line = source.line;
}

static void take_name(void *context, size_t turn, struct reader *answer, bool succeeded)
{
	const struct naming *naming = context;
	uint32_t index = naming->asked.items[turn];
	AUTO(buffer_deinit) struct buffer type = { 0 };
	AUTO(buffer_deinit) struct buffer full = { 0 };
	struct dac_method method;
	reader_copy(answer, &method, sizeof(method));
	dac_read_name(answer, &type);
	dac_read_name(answer, &full);
	naming->methods[index] = (struct frame){ .assembly = "", .in_framework = true };
	if (!succeeded || !full.size)
		return;
	naming->modules[index] = method.module;
	if (naming->parameters)
		naming->parameters[index] =
			string_pool_add(&naming->heap->snapshot->strings, strchrnul(buffer_text(&full), '('));
	naming->methods[index] = frame_of(naming->heap, heap_module(naming->heap, method.module), buffer_text(&type),
					  buffer_text(&full));
}

static void take_line(void *context, size_t turn, struct reader *answer, bool succeeded)
{
	const struct naming *naming = context;
	struct dac_method method;
	struct source_line source;
	if (!succeeded || !DAC_NEXT(answer, &method) || method.il_offset == DAC_NO_OFFSET)
		return;
	// A method makes its closure before its first statement.
	struct assembly_symbols *symbols = symbols_of(naming->heap, heap_module(naming->heap, method.module));
	if (!symbols_line_at(symbols, method.token, method.il_offset, &source) &&
	    !symbols_first_line(symbols, method.token, &source))
		return;
	uint32_t index = naming->asked.items[turn];
	set_line(naming->heap, &naming->methods[index], source);
	const struct code_position position = { method.il_offset, method.next_il_offset, method.bytes_to_next };
	if (naming->other_lines)
		naming->other_lines[index] = symbols_other_lines(symbols, method.token, position);
}

void methods_add_await_sites(struct heap *heap, const struct dac_type *type, const char *runtime_name)
{
	if (!heap->wants_threads || !strstr(runtime_name, ">d"))
		return;
	const struct module *module = heap_module(heap, type->module);
	AUTO(await_line_vec_deinit) struct await_line_vec awaits = { 0 };
	AUTO(drop_memory) char *method = xasprintf("%s.MoveNext", runtime_name);
	symbols_list_awaits(symbols_of(heap, module), type->token, &awaits);
	VEC_FOR_EACH (await, &awaits) {
		struct await_site site = { types_name(heap, type, runtime_name), await->state,
					   frame_of(heap, module, runtime_name, method) };
		set_line(heap, &site.frame, await->source);
		await_site_vec_push(&heap->snapshot->threads.await_sites, site);
	}
}

/** An IL offset can take the DAC a search of all assemblies, so it is asked for only where there is a PDB. */
static struct error *ask_lines(struct naming *naming)
{
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	VEC_FOR_EACH (index, &naming->asked) {
		if (!naming->modules[*index])
			continue;
		const struct module *module = heap_module(naming->heap, naming->modules[*index]);
		naming->methods[*index].assembly = module->name;
		naming->methods[*index].in_framework = module->in_framework;
		struct dac_question question = naming->questions->items[*index];
		if (question.detail != DAC_METHOD_BY_CODE_WITH_OFFSET || !symbols_of(naming->heap, module))
			continue;
		if (naming->other_lines)
			question.detail = DAC_METHOD_BY_CODE_WITH_NEXT_OFFSET;
		naming->asked.items[questions.count] = *index;
		question_vec_push(&questions, question);
	}
	naming->asked.count = questions.count;
	return dac_ask_each(naming->heap->dac, DAC_METHOD, &questions, take_line, naming);
}

/** Names the methods that are `asked`. */
static struct error *ask_names(struct naming *naming)
{
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	VEC_FOR_EACH (index, &naming->asked) {
		struct dac_question *question = question_vec_push(&questions, naming->questions->items[*index]);
		if (question->detail == DAC_METHOD_BY_CODE_WITH_OFFSET)
			question->detail = DAC_METHOD_BY_CODE;
	}
	TRY(dac_ask_each(naming->heap->dac, DAC_METHOD, &questions, take_name, naming));
	TRY(modules_read_unlisted(naming->heap));
	return ask_lines(naming);
}

/**
 * Makes those without a name the ones to be `asked`, and tells whether there are any. A delegate's code pointer may
 * well be no method's, so it gets no second try. So may a frame of the runtime's, but those are few.
 */
static bool choose_unnamed(struct naming *naming, bool is_retry)
{
	naming->asked.count = 0;
	for (uint32_t i = 0; i < naming->questions->count; i++) {
		const struct dac_question *question = &naming->questions->items[i];
		if (!naming->methods[i].function &&
		    (!is_retry || (question->detail != DAC_METHOD_BY_CODE && question->subject)))
			u32_vec_push(&naming->asked, i);
	}
	return naming->asked.count;
}

static struct error *ask_first(struct naming *naming)
{
	naming->modules = xcalloc(naming->questions->count + 1, sizeof(*naming->modules));
	choose_unnamed(naming, false);
	return ask_names(naming);
}

/** The running process, but for its stacks: the runtime's frames are there only as they were in the pause. */
struct present {
	struct memory memory;
	const struct heap *heap;
};

static size_t read_present(struct memory *memory, uint64_t address, void *data, size_t size)
{
	const struct heap *heap = CONTAINER_OF(memory, struct present, memory)->heap;
	struct memory *source = heap->image->rest;
	VEC_FOR_EACH (thread, &heap->state->threads)
		if (address < thread->stack_high && address + size > thread->stack_low)
			source = &heap->image->memory;
	return source->read(source, address, data, size);
}

/** Pages from the pause and from after it can disagree about a method that tiering has just touched. */
static struct error *ask_running_process(struct naming *naming)
{
	struct heap *heap = naming->heap;
	struct present present = { { read_present }, heap };
	AUTO(drop_error)
	struct error *error = dac_look_at(heap->dac, &present.memory, &heap->image->threads) ?: ask_names(naming);
	// Even after a failure, since `present` ends here.
	TRY(dac_look_at(heap->dac, &heap->image->memory, &heap->image->threads));
	return TAKE(error);
}

struct error *methods_name(struct heap *heap, const struct question_vec *questions, struct frame *methods,
			   const char **parameters)
{
	AUTO(naming_deinit) struct naming naming = { heap, questions, methods, .parameters = parameters };
	TRY(ask_first(&naming));
	bool is_running = heap->image && heap->image->rest_is_running;
	for (unsigned i = 0; is_running && i < MOST_RETRIES && choose_unnamed(&naming, true); i++)
		TRY(ask_running_process(&naming));
	// Left out, it would make a stack look whole.
	for (size_t i = 0; i < questions->count; i++)
		if (questions->items[i].detail == DAC_METHOD_BY_CODE_WITH_OFFSET && !methods[i].function)
			methods[i] = (struct frame){ FRAME_UNRESOLVED, "", NULL, 0, true };
	return NULL;
}

struct error *methods_name_with_other_lines(struct heap *heap, const struct question_vec *questions,
					    struct frame *methods, const char **other_lines)
{
	AUTO(naming_deinit) struct naming naming = { heap, questions, methods, .other_lines = other_lines };
	return ask_first(&naming);
}

struct error *methods_name_code(struct heap *heap, const struct u64_vec *code_pointers)
{
	// Two questions each: a delegate may point at a method's code, but more often it points at its precode.
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	VEC_FOR_EACH (code, code_pointers) {
		uint64_t descriptor = cpu_method_of_precode(&heap->image->memory, *code);
		question_vec_push(&questions, (struct dac_question){ *code, DAC_METHOD_BY_CODE });
		question_vec_push(&questions, (struct dac_question){ looks_like_pointer(descriptor) ? descriptor : 0,
								     DAC_METHOD_BY_DESCRIPTOR });
	}
	AUTO(drop_memory) struct frame *methods = xcalloc(questions.count + 1, sizeof(*methods));
	TRY(methods_name(heap, &questions, methods, NULL));
	struct code_name_vec *names = &heap->snapshot->code_names;
	for (size_t i = 0; i < code_pointers->count; i++) {
		const char *name = methods[2 * i].function ? methods[2 * i].function : methods[2 * i + 1].function;
		if (name)
			code_name_vec_push(names, (struct code_name){ code_pointers->items[i], name });
	}
	code_name_vec_sort(names, compare_leading_u64);
	return NULL;
}
