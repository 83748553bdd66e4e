// Decides when a recording takes a snapshot without being asked. It reads no clock and no process: the caller does.
#pragma once

#include "base/common.h"

/** A rule that is 0 is off. Shares are fractions: 0.8 for 80%. */
struct trigger_rules {
	int64_t every;     // nanoseconds
	uint64_t at_bytes; // of resident memory
	double at_share;   // of the container's limit, and of the GC's
	double growth;     // of resident memory, since the last snapshot or else the first reading
};

struct memory_reading {
	uint64_t resident;         // of the process; 0 if nothing has been read yet
	uint64_t used, limit;      // of its container, or without a limit there, `resident` and the machine's memory
	uint64_t heap, heap_limit; // the size of the GC heap, and its hard limit or 0
	uint64_t pinned;           // what of `used` is no page cache; 0 without a limit
};

enum trigger {
	TRIGGER_NONE,
	TRIGGER_INTERVAL,
	TRIGGER_LEVEL,
	TRIGGER_HEAP_LEVEL,
	TRIGGER_GROWTH,
};

struct triggers {
	struct trigger_rules rules;
	// Private:
	int64_t next_at;
	uint64_t baseline;
	bool level_is_spent, pinned_level_is_spent, heap_level_is_spent;
};

void triggers_init(struct triggers *triggers, const struct trigger_rules *rules, int64_t now);

/** Why a snapshot is due, if one is. It stays due until triggers_note_snapshot(). */
enum trigger triggers_check(struct triggers *triggers, const struct memory_reading *memory, int64_t now);

/** A snapshot was tried from @began until @now, for any reason. A failure counts, or it would be retried for ever. */
void triggers_note_snapshot(struct triggers *triggers, const struct memory_reading *memory, int64_t began, int64_t now);
