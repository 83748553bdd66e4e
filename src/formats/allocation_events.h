// The runtime's samples of allocations, from a session or a file (ClrEtwAll.man of dotnet/runtime).
#pragma once

#include "eventpipe/nettrace.h"
#include "model/activity.h"

#define ALLOCATION_SAMPLE_INTERVAL (100 * KIB)

enum allocation_event {
	EVENT_ALLOCATION_TICK = 10,     // at fixed distances
	EVENT_ALLOCATION_SAMPLED = 303, // at random, from .NET 10 on
};

bool allocation_is_sample_kind(const struct nettrace_kind *kind);

struct allocation_sample {
	uint64_t table;
	uint64_t type_key;   // the table of a type that was unloaded can come back as another's, so the name counts too
	struct reader name;  // in the event
	double bytes, count; // what it stands for. Before .NET 6 the count is unknown, and 0
};

/** False if @event is too short, or gives a size that cannot be. */
bool allocation_sample_read(const struct nettrace_event *event, struct allocation_sample *ret);

/** The name of its type, as in C#. */
const char *allocation_sample_type(const struct allocation_sample *sample, struct string_pool *strings);

/** The events leave out the class around a nested type, which then has no namespace. */
bool allocation_type_may_be_nested(const char *name);

/** Stacks of different addresses can come to the same lines, and so to one @site. @places finds its change in @tick. */
void allocation_add_change(struct tick *tick, struct map *places, uint32_t site, double bytes, double count);
