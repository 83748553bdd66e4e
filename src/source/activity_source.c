#include "source/activity_source.h"

#include "formats/recording.h"
#include "source/trace_source.h"

bool source_has_activity(const struct source *source)
{
	return source_recording(source) && recording_has_activity(source_recording(source));
}

struct error *source_read_activity(struct source *source, bool with_changes, struct tick_sink *sink,
				   struct activity **ret)
{
	if (source_has_activity(source))
		return recording_read_activity(source_recording(source), with_changes, sink, ret);
	if (source_is_trace(source))
		return source_read_trace_activity(source, with_changes, sink, ret);
	const char *name = source_argument(source);
	if (source_is_live(source))
		return error_hint(error_unsupported("%s is a running process, not a recording", name),
				  "Record it with `heapwhy attach %s`.", name);
	return error_hint(error_unsupported("%s holds no timeline and no allocations", name),
			  "`heapwhy run` and `heapwhy attach` record them. `heapwhy trace collect` records CPU time.");
}
