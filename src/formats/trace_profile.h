// From the events of a .nettrace to a profile of CPU time and wall time. Names come last in a trace, so stacks are
// kept as addresses until all of it has been read.
#pragma once

#include "formats/trace_code.h"
#include "model/profile.h"

struct trace_decoder;

/** Source lines that the trace lacks come from @folder, which may be NULL, and from the files that @open finds. */
NEVER_NULL struct trace_decoder *trace_decoder_create(symbols_opener *open, void *context, const char *folder);
/** Accepts NULL. */
void trace_decoder_destroy(struct trace_decoder *decoder);

static inline void drop_trace_decoder(struct trace_decoder **decoder)
{
	trace_decoder_destroy(*decoder);
}

struct nettrace_sink trace_decoder_sink(struct trace_decoder *decoder);

/** Keeps the stack of another @event than a CPU sample, and gives its number. STACK_NONE if it has none. */
uint32_t trace_decoder_add_stack(struct trace_decoder *decoder, const struct nettrace_event *event);

/**
 * In place of trace_decoder_finish(): adds the stacks, the process and the warnings to @profile, and no samples.
 * Returns its stacks by the numbers from trace_decoder_add_stack(). The caller frees them.
 */
NEVER_NULL uint32_t *trace_decoder_finish_stacks(struct trace_decoder *decoder, const struct nettrace_summary *trace,
						 struct profile *profile);

/** After that: the other lines (symbols/other_lines.h) of the innermost frame of one of those numbers, or NULL. */
const char *trace_decoder_other_lines(const struct trace_decoder *decoder, uint32_t stack);

/** Once, after the whole trace. Without samples the profile is empty. */
NEVER_NULL struct profile *trace_decoder_finish(struct trace_decoder *decoder, const struct nettrace_summary *trace);

/** After the whole trace: calls @visit for each sampled address that has a source line. */
void trace_decoder_list_lines(struct trace_decoder *decoder,
			      void (*visit)(void *context, uint64_t address, const struct code_place *place),
			      void *context);

/** After that: as trace_code_list_unlisted(). */
void trace_decoder_list_unlisted(const struct trace_decoder *decoder, trace_payload_visitor *visit, void *context);
