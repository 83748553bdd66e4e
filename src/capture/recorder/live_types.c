#include "capture/recorder/live_types.h"

#include "base/clock.h"
#include "clr/dac.h"
#include "clr/runtime.h"
#include "process/live_memory.h"
#include "symbols/names.h"

#define PATIENCE (2 * SECOND)

struct naming {
	struct string_pool *strings;
	const char **names;
};

static void take_name(void *context, size_t index, struct reader *answer, bool succeeded)
{
	struct naming *naming = context;
	AUTO(buffer_deinit) struct buffer raw = { 0 }, name = { 0 };
	struct dac_type type;
	if (!succeeded || !DAC_NEXT(answer, &type) || !*dac_read_name(answer, &raw))
		return;
	names_append_type(&name, buffer_text(&raw));
	naming->names[index] = string_pool_add(naming->strings, buffer_text(&name));
}

struct error *live_types_name(const struct process *process, const char *dac_path, const struct u64_vec *tables,
			      struct string_pool *strings, const char **names)
{
	// The caller's list of mappings is old, and another thread may be renewing it.
	AUTO(drop_process) struct process *own = NULL;
	AUTO(live_memory_deinit) struct live_memory memory = LIVE_MEMORY_NONE;
	TRY(process_open(process->pid, &own));
	TRY(process_refresh_mappings(own));
	TRY(live_memory_init(&memory, own));
	struct runtime runtime;
	if (process_has_exited(process) || !runtime_identify(&own->mappings, &memory.memory, &runtime))
		return error_not_found("process %d no longer runs .NET", process->pid);

	const struct dac_search search = { &runtime, &own->mappings, { .root = own->root }, dac_path };
	AUTO(drop_dac) struct dac *dac = NULL;
	TRY(dac_create(&search, &memory.memory, &dac));
	dac_set_deadline(dac, clock_now() + PATIENCE);
	AUTO(question_vec_deinit) struct question_vec questions = { 0 };
	VEC_FOR_EACH (table, tables)
		question_vec_push(&questions, (struct dac_question){ .subject = *table });
	return dac_ask_each(dac, DAC_TYPE, &questions, take_name, &(struct naming){ strings, names });
}
