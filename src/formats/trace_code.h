// What a trace says of the code in its process: which method lay at an address at a time, and at which source line.
#pragma once

#include "formats/trace_events.h"
#include "model/frame.h"
#include "symbols/symbols.h"

struct trace_code;

/** @symbols must outlive it. */
NEVER_NULL struct trace_code *trace_code_create(struct symbols *symbols);
/** Accepts NULL. */
void trace_code_destroy(struct trace_code *code);

/** Takes an event about a method, a module, an IL map or a source line. False if it is too short to be one. */
bool trace_code_add(struct trace_code *code, const struct nettrace_event *event);

/** The strings last until the next look-up, and `other_lines` as long as the trace_code. */
struct code_place {
	struct frame frame;
	const char *parameters;
	uint64_t method_id;
	const char *other_lines; // as in symbols/other_lines.h, or NULL
};

/** @address is from a stack that was taken at @ticks. The first call after an added method sorts them all. */
bool trace_code_find(struct trace_code *code, uint64_t address, int64_t ticks, struct code_place *ret);

typedef void trace_payload_visitor(void *context, const struct buffer *payload);

/** Gives version 0 of a method's event for each method that look-ups had to find in the assemblies themselves. */
void trace_code_list_unlisted(const struct trace_code *code, trace_payload_visitor *visit, void *context);
