// Chromium's Trace Event Format, for Perfetto and the browsers' developer tools.
#include <inttypes.h>

#include "export/call_log.h"
#include "export/profile_export.h"
#include "query/answer.h"

static struct error *write_steps(struct profile_export *export, const struct call_log *log, const char **separator)
{
	VEC_FOR_EACH (step, &log->steps) {
		buffer_printf(&export->out, "%s{\"name\": ", *separator);
		*separator = ",\n";
		json_append_text(&export->out, log->names.strings.items[log->calls.items[step->call].name]);
		buffer_printf(&export->out,
			      ", \"cat\": \"sampleEvent\", \"ph\": \"%c\", \"ts\": %.3f, \"pid\": %" PRIu32
			      ", \"tid\": %" PRIu64 ", \"sf\": %" PRIu32 "}",
			      step->begins ? 'B' : 'E', (double)step->time / 1e3, export->profile->pid, log->thread->id,
			      step->call);
		TRY(profile_export_flush(export, false));
	}
	return NULL;
}

static struct error *write_stack_frames(struct profile_export *export, const struct call_log *log)
{
	for (size_t i = 0; i < log->calls.count; i++) {
		const struct logged_call *call = &log->calls.items[i];
		buffer_printf(&export->out, "%s\"%zu\": {\"name\": ", i ? ",\n" : "\n", i);
		json_append_text(&export->out, log->names.strings.items[call->name]);
		buffer_append_text(&export->out, ", \"category\": ");
		json_append_text(&export->out, call->assembly);
		if (call->caller != STACK_NONE)
			buffer_printf(&export->out, ", \"parent\": %" PRIu32, call->caller);
		buffer_append_u8(&export->out, '}');
		TRY(profile_export_flush(export, false));
	}
	return NULL;
}

struct error *chromium_write(struct profile_export *export)
{
	buffer_append_text(&export->out, "{\"otherData\": {\"name\": ");
	json_append_text(&export->out, basename(export->name));
	buffer_append_text(&export->out, ", \"exporter\": \"heapwhy@" HEAPWHY_VERSION "\"},\n\"traceEvents\": [");
	AUTO(call_log_deinit) struct call_log log = { .profile = export->profile, .bare_names = true };
	const char *separator = "\n";
	while (call_log_next_thread(&log))
		TRY(write_steps(export, &log, &separator));
	buffer_append_text(&export->out, "],\n\"displayTimeUnit\": \"ms\",\n\"stackFrames\": {");
	TRY(write_stack_frames(export, &log));
	buffer_append_text(&export->out, "}}\n");
	return profile_export_flush(export, true);
}
