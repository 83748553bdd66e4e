// What a trace holds: how many events of each kind, and some of the events themselves.
#pragma once

#include "base/string_pool.h"

struct event_count {
	const char *provider, *name; // the name is NULL if unknown
	uint32_t id;
	uint64_t count, payload_bytes;
};
DEFINE_VEC(event_count_vec, struct event_count);

struct listed_event {
	int64_t time; // since the start of the trace
	uint64_t thread;
	const char *provider, *name;
	uint32_t id;
	const char *fields; // "Name=value Name=value", or the payload in hex
};
DEFINE_VEC(listed_event_vec, struct listed_event);

/** A zeroed one is empty. */
struct events {
	struct string_pool strings;
	struct text_vec warnings;
	unsigned format_version, pointer_size;
	uint32_t pid;
	int64_t duration;
	uint64_t count, lost;          // in the whole trace
	struct event_count_vec counts; // of the kinds that were asked for, the most frequent first
	struct listed_event_vec listed;
};

static inline void events_deinit(struct events *events)
{
	string_pool_deinit(&events->strings);
	text_vec_deinit(&events->warnings);
	event_count_vec_deinit(&events->counts);
	listed_event_vec_deinit(&events->listed);
}
