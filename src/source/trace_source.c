#include "source/trace_source.h"

#include <errno.h>
#include <fcntl.h>

#include "formats/allocation_events.h"
#include "formats/heap_walk.h"
#include "formats/trace_activity.h"
#include "process/file_root.h"

static int open_below_root(void *root, const char *path)
{
	return file_root_open(*(const int *)root, path);
}

static struct error *open_sysroot(const struct capture_options *options, int *root)
{
	if (options->sysroot)
		*root = open(options->sysroot, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (options->sysroot && *root < 0)
		return error_hint(error_os(errno, "opening %s", options->sysroot), "Check --sysroot.");
	return NULL;
}

struct error *source_load_profile(struct source *source, const struct capture_options *options, struct profile **ret)
{
	AUTO(drop_fd) int root = FILE_ROOT_OWN;
	TRY(open_sysroot(options, &root));
	AUTO(drop_trace_decoder)
	struct trace_decoder *decoder = trace_decoder_create(open_below_root, &root, options->symbols);
	struct nettrace_sink sink = trace_decoder_sink(decoder);
	struct nettrace_summary summary;
	TRY(source_read_trace(source, &sink, &summary));
	*ret = trace_decoder_finish(decoder, &summary);
	return NULL;
}

struct error *source_read_trace_activity(struct source *source, bool with_changes, struct tick_sink *ticks,
					 struct activity **ret)
{
	const struct capture_options *options = source_options(source);
	AUTO(drop_fd) int root = FILE_ROOT_OWN;
	TRY(open_sysroot(options, &root));
	AUTO(drop_trace_decoder)
	struct trace_decoder *decoder = trace_decoder_create(open_below_root, &root, options->symbols);
	AUTO(drop_trace_activity) struct trace_activity *reader = trace_activity_create(decoder, with_changes);
	struct nettrace_sink sink = trace_activity_sink(reader);
	struct nettrace_summary summary;
	TRY(source_read_trace(source, &sink, &summary));
	return trace_activity_finish(reader, &summary, ticks, ret);
}

#define TAG_ALLOCATION (-1) // beside those of trace_tag_kind()

static void tag_samples(void *context, struct nettrace_kind *kind)
{
	trace_tag_kind(context, kind);
	if (allocation_is_sample_kind(kind))
		kind->tag = TAG_ALLOCATION;
}

static struct error *stop_at_cpu_sample(void *has_allocations, const struct nettrace_event *event)
{
	*(bool *)has_allocations |= event->kind->tag == TAG_ALLOCATION;
	return event->kind->tag == TRACE_SAMPLE ? error_unsupported("it has CPU samples") : NULL;
}

bool source_traces_only_allocations(struct source *source)
{
	bool has_allocations = false;
	const struct nettrace_sink sink = { .context = &has_allocations,
					    .kind = tag_samples,
					    .event = stop_at_cpu_sample };
	struct nettrace_summary summary;
	return source_is_trace(source) && !error_discard(source_read_trace(source, &sink, &summary)) && has_allocations;
}

static struct error *stop_at_objects(void *context, const struct nettrace_event *event)
{
	(void)context;
	return event->kind->tag == HEAP_EVENT_NODES ? error_unsupported("it has objects") : NULL;
}

bool source_may_trace_heap(struct source *source)
{
	const struct nettrace_sink sink = { .kind = heap_walk_tag, .event = stop_at_objects };
	struct nettrace_summary summary;
	return error_discard(source_read_trace(source, &sink, &summary));
}
