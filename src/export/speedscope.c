// speedscope's own format: https://www.speedscope.app/file-format-schema.json
#include <inttypes.h>

#include "export/call_log.h"
#include "export/profile_export.h"
#include "query/answer.h"

static void begin_file(struct profile_export *export)
{
	buffer_append_text(&export->out, "{\"$schema\": \"https://www.speedscope.app/file-format-schema.json\",\n"
					 "\"exporter\": \"heapwhy@" HEAPWHY_VERSION "\", \"name\": ");
	json_append_text(&export->out, basename(export->name));
	buffer_append_text(&export->out, ", \"activeProfileIndex\": 0,\n\"profiles\": [\n");
}

static void begin_frames(struct profile_export *export)
{
	buffer_append_text(&export->out, "],\n\"shared\": {\"frames\": [");
}

static void begin_frame(struct profile_export *export, bool is_first, const char *name)
{
	buffer_printf(&export->out, "%s\n{\"name\": ", is_first ? "" : ",");
	json_append_text(&export->out, name);
}

static struct error *end_file(struct profile_export *export)
{
	buffer_append_text(&export->out, "]}}\n");
	return profile_export_flush(export, true);
}

struct weighed_stacks {
	struct u32_vec stacks;
	struct u64_vec weights;
	uint64_t total;
};

static void weighed_stacks_deinit(struct weighed_stacks *weighed)
{
	u32_vec_deinit(&weighed->stacks);
	u64_vec_deinit(&weighed->weights);
}

static struct weighed_stacks weigh_stacks(const struct profile_export *export, size_t first, size_t end)
{
	struct weighed_stacks weighed = { 0 };
	AUTO(map_deinit) struct map indices = { 0 };
	for (size_t i = first; i < end; i++) {
		uint64_t value = profile_value(export->profile, i, export->cost);
		if (!value)
			continue;
		uint32_t *index = map_entry(&indices, export->profile->samples.items[i].stack);
		if (*index >= weighed.weights.count) {
			*index = (uint32_t)weighed.weights.count;
			u32_vec_push(&weighed.stacks, export->profile->samples.items[i].stack);
			u64_vec_push(&weighed.weights, 0);
		}
		weighed.weights.items[*index] += value;
		weighed.total += value;
	}
	return weighed;
}

static struct error *write_sampled(struct profile_export *export, const char *name,
				   const struct weighed_stacks *weighed)
{
	const char *unit = cost_is_time(export->cost) ? "nanoseconds" : cost_is_count(export->cost) ? "none" : "bytes";
	buffer_append_text(&export->out, "{\"type\": \"sampled\", \"name\": ");
	json_append_text(&export->out, name);
	buffer_printf(&export->out, ", \"unit\": \"%s\", \"startValue\": 0, \"endValue\": %" PRIu64 ", \"samples\": [",
		      unit, weighed->total);
	AUTO(u32_vec_deinit) struct u32_vec frames = { 0 };
	VEC_FOR_EACH (stack, &weighed->stacks) {
		buffer_append_text(&export->out, stack == weighed->stacks.items ? "\n[" : ",\n[");
		profile_list_frames(export->profile, *stack, &frames);
		for (size_t i = frames.count; i-- > 0;)
			buffer_printf(&export->out, "%" PRIu32 "%c",
				      export->profile->frames.items[frames.items[i]].function, i ? ',' : ']');
		TRY(profile_export_flush(export, false));
	}
	buffer_append_text(&export->out, "],\n\"weights\": [");
	VEC_FOR_EACH (weight, &weighed->weights)
		buffer_printf(&export->out, "%s%" PRIu64, weight == weighed->weights.items ? "" : ",", *weight);
	buffer_append_text(&export->out, "]}");
	return NULL;
}

static struct error *write_sampled_thread(struct profile_export *export, size_t first, size_t end)
{
	uint32_t index = export->profile->samples.items[first].thread;
	if (index == PROFILE_NO_THREAD)
		return NULL;
	AUTO(weighed_stacks_deinit) struct weighed_stacks weighed = weigh_stacks(export, first, end);
	if (!weighed.total)
		return NULL;
	const struct profile_thread *thread = &export->profile->threads.items[index];
	AUTO(drop_memory)
	char *name = xasprintf("Thread (%" PRIu64 ")%s%s", thread->id, *thread->name ? " " : "", thread->name);
	buffer_append_text(&export->out, ",\n");
	return write_sampled(export, name, &weighed);
}

struct error *speedscope_write(struct profile_export *export)
{
	const struct profile *profile = export->profile;
	begin_file(export);
	AUTO(weighed_stacks_deinit) struct weighed_stacks all = weigh_stacks(export, 0, profile->samples.count);
	TRY(write_sampled(export, profile->threads.count ? "All threads" : "Live objects", &all));
	for (size_t first = 0, end = 0; first < profile->samples.count; first = end) {
		end = profile_thread_end(profile, first);
		TRY(write_sampled_thread(export, first, end));
	}

	// A frame for each function: speedscope would not merge its lines. Functions are numbered as frames bring them.
	begin_frames(export);
	uint32_t next = 0;
	VEC_FOR_EACH (frame, &profile->frames) {
		if (frame->function != next)
			continue;
		begin_frame(export, next++ == 0, frame->place.function);
		if (frame->place.file) {
			buffer_append_text(&export->out, ", \"file\": ");
			json_append_text(&export->out, frame->place.file);
		}
		buffer_append_u8(&export->out, '}');
		TRY(profile_export_flush(export, false));
	}
	return end_file(export);
}

static struct error *write_evented(struct profile_export *export, const struct call_log *log)
{
	buffer_printf(&export->out,
		      "{\"type\": \"evented\", \"name\": \"Thread (%" PRIu64 ")\", \"unit\": \"milliseconds\", "
		      "\"startValue\": %.6f, \"endValue\": %.6f, \"events\": [",
		      log->thread->id, (double)log->steps.items[0].time / 1e6,
		      (double)log->steps.items[log->steps.count - 1].time / 1e6);
	VEC_FOR_EACH (step, &log->steps) {
		buffer_printf(&export->out, "%s\n{\"type\": \"%c\", \"frame\": %" PRIu32 ", \"at\": %.6f}",
			      step == log->steps.items ? "" : ",", step->begins ? 'O' : 'C',
			      log->calls.items[step->call].name, (double)step->time / 1e6);
		TRY(profile_export_flush(export, false));
	}
	buffer_append_text(&export->out, "]}");
	return NULL;
}

struct error *speedscope_write_timeline(struct profile_export *export)
{
	begin_file(export);
	AUTO(call_log_deinit) struct call_log log = { .profile = export->profile };
	for (const char *separator = ""; call_log_next_thread(&log); separator = ",\n") {
		buffer_append_text(&export->out, separator);
		TRY(write_evented(export, &log));
	}
	begin_frames(export);
	VEC_FOR_EACH (name, &log.names.strings) {
		begin_frame(export, name == log.names.strings.items, *name);
		buffer_append_u8(&export->out, '}');
	}
	return end_file(export);
}
