#include "export/call_log.h"

#include <inttypes.h>

#include "export/profile_export.h"

static uint32_t name_id(struct call_log *log, const char *name)
{
	return string_pool_id(&log->names, name, strlen(name));
}

static uint32_t frame_name_id(struct call_log *log, uint32_t index)
{
	uint32_t *id = map_entry(&log->frame_names, index);
	if (*id == MAP_ABSENT) {
		const struct profile_frame *frame = &log->profile->frames.items[index];
		const char *assembly = log->bare_names ? "" : frame->place.assembly;
		AUTO(drop_memory)
		char *name =
			xasprintf("%s%s%s%s", assembly, *assembly ? "!" : "", frame->place.function, frame->parameters);
		*id = name_id(log, name);
	}
	return *id;
}

static void close_from(struct call_log *log, size_t depth, int64_t time)
{
	while (log->open.count > depth)
		call_step_vec_push(&log->steps, (struct call_step){ time, log->open.items[--log->open.count], false });
}

/** Makes @name the open call at *@depth, and goes one deeper. */
static void enter(struct call_log *log, size_t *depth, uint32_t name, const char *assembly, int64_t time)
{
	size_t at = (*depth)++;
	if (at < log->open.count && log->calls.items[log->open.items[at]].name == name)
		return;
	close_from(log, at, time);
	uint32_t caller = at ? log->open.items[at - 1] : STACK_NONE;
	uint32_t *call = map_entry(&log->call_ids, (uint64_t)caller << 32 | name);
	if (*call == MAP_ABSENT) {
		*call = (uint32_t)log->calls.count;
		logged_call_vec_push(&log->calls, (struct logged_call){ caller, name, assembly });
	}
	u32_vec_push(&log->open, *call);
	call_step_vec_push(&log->steps, (struct call_step){ time, *call, true });
}

static void list_steps(struct call_log *log, size_t first, size_t end)
{
	const struct profile *profile = log->profile;
	AUTO(drop_memory) char *process = xasprintf("Process %s (%" PRIu32 ")", profile->process_name, profile->pid);
	AUTO(drop_memory) char *thread = xasprintf("Thread (%" PRIu64 ")", log->thread->id);
	const char *const outermost[] = { process, "(Non-Activities)", "Threads", thread };
	int64_t reached = 0;
	for (size_t i = first; i < end; i++) {
		const struct profile_sample *sample = &profile->samples.items[i];
		if (!profile_value(profile, i, COST_WALL_TIME))
			continue;
		if (sample->time > reached)
			close_from(log, 0, reached);
		size_t depth = 0;
		for (size_t outer = 0; outer < ARRAY_LENGTH(outermost); outer++)
			enter(log, &depth, name_id(log, outermost[outer]), "", sample->time);
		profile_list_frames(profile, sample->stack, &log->frames);
		while (log->frames.count) {
			uint32_t frame = log->frames.items[--log->frames.count];
			enter(log, &depth, frame_name_id(log, frame), profile->frames.items[frame].place.assembly,
			      sample->time);
		}
		const char *innermost = sample->in_native_code ? "UNMANAGED_CODE_TIME" : "CPU_TIME";
		enter(log, &depth, name_id(log, innermost), "", sample->time);
		close_from(log, depth, sample->time);
		reached = sample->time + sample->duration;
	}
	close_from(log, 0, reached);
}

bool call_log_next_thread(struct call_log *log)
{
	const struct profile *profile = log->profile;
	log->steps.count = 0;
	while (!log->steps.count && log->next_sample < profile->samples.count) {
		size_t first = log->next_sample;
		log->next_sample = profile_thread_end(profile, first);
		if (profile->samples.items[first].thread == PROFILE_NO_THREAD)
			continue;
		log->thread = &profile->threads.items[profile->samples.items[first].thread];
		list_steps(log, first, log->next_sample);
	}
	return log->steps.count;
}

void call_log_deinit(struct call_log *log)
{
	string_pool_deinit(&log->names);
	logged_call_vec_deinit(&log->calls);
	call_step_vec_deinit(&log->steps);
	map_deinit(&log->call_ids);
	map_deinit(&log->frame_names);
	u32_vec_deinit(&log->open);
	u32_vec_deinit(&log->frames);
}
