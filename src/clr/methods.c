// Names for methods: those on stacks, and those that delegates call.
#include "clr/cpu.h"
#include "clr/heap.h"
#include "symbols/names.h"

struct naming {
	struct heap *heap;
	struct frame *methods;
};

static void take_method(void *context, size_t index, struct reader *answer, bool succeeded)
{
	const struct naming *naming = context;
	AUTO(buffer_deinit) struct buffer type = { 0 };
	AUTO(buffer_deinit) struct buffer full = { 0 };
	AUTO(buffer_deinit) struct buffer text = { 0 };
	struct dac_method method;
	reader_copy(answer, &method, sizeof(method));
	dac_read_name(answer, &type);
	dac_read_name(answer, &full);
	struct frame *frame = &naming->methods[index];
	*frame = (struct frame){ .assembly = "", .in_framework = true };
	if (!succeeded || !full.size)
		return;
	const struct module *module = heap_module(naming->heap, method.module);
	names_append_method(&text, buffer_text(&type), buffer_text(&full));
	frame->function = string_pool_add(&naming->heap->snapshot->strings, buffer_text(&text));
	frame->assembly = module->name;
	frame->in_framework = module->in_framework;
}

struct error *methods_name(struct heap *heap, const struct question_vec *questions, struct frame *methods)
{
	struct naming naming = { heap, methods };
	return dac_ask_each(heap->dac, DAC_METHOD, questions, take_method, &naming);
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
	TRY(methods_name(heap, &questions, methods));
	struct code_name_vec *names = &heap->snapshot->code_names;
	for (size_t i = 0; i < code_pointers->count; i++) {
		const char *name = methods[2 * i].function ? methods[2 * i].function : methods[2 * i + 1].function;
		if (name)
			code_name_vec_push(names, (struct code_name){ code_pointers->items[i], name });
	}
	code_name_vec_sort(names, compare_leading_u64);
	return NULL;
}
