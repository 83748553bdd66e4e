#include "capture/recorder/triggers.h"

// Memory that hovers around the level gives one snapshot, not one for each crossing.
#define REARM_BELOW 0.9

static int64_t later_by(int64_t time, int64_t duration)
{
	return time + MIN(duration, INT64_MAX - time);
}

/** 1 at the level. */
static double nearness(const struct trigger_rules *rules, const struct memory_reading *memory)
{
	if (rules->at_bytes)
		return (double)memory->resident / (double)rules->at_bytes;
	if (rules->at_share > 0 && memory->limit)
		return (double)memory->used / (rules->at_share * (double)memory->limit);
	return 0;
}

/** In a container the GC stops at three quarters of the limit, so a managed leak never fills the container. */
static double heap_nearness(const struct trigger_rules *rules, const struct memory_reading *memory)
{
	if (rules->at_share > 0 && memory->heap_limit)
		return (double)memory->heap / (rules->at_share * (double)memory->heap_limit);
	return 0;
}

/** Page cache in use can hold a container above the level for good, while a leak slowly takes its place. */
static double pinned_nearness(const struct trigger_rules *rules, const struct memory_reading *memory)
{
	if (rules->at_share > 0 && memory->limit)
		return (double)memory->pinned / (rules->at_share * (double)memory->limit);
	return 0;
}

static bool has_reached(double nearness, bool *is_spent)
{
	*is_spent &= nearness >= REARM_BELOW;
	return nearness >= 1 && !*is_spent;
}

void triggers_init(struct triggers *triggers, const struct trigger_rules *rules, int64_t now)
{
	*triggers = (struct triggers){ .rules = *rules, .next_at = later_by(now, rules->every) };
}

enum trigger triggers_check(struct triggers *triggers, const struct memory_reading *memory, int64_t now)
{
	const struct trigger_rules *rules = &triggers->rules;
	if (memory->resident) {
		if (!triggers->baseline)
			triggers->baseline = memory->resident;
		if (has_reached(nearness(rules, memory), &triggers->level_is_spent) ||
		    has_reached(pinned_nearness(rules, memory), &triggers->pinned_level_is_spent))
			return TRIGGER_LEVEL;
		if (has_reached(heap_nearness(rules, memory), &triggers->heap_level_is_spent))
			return TRIGGER_HEAP_LEVEL;
		if (rules->growth > 0 && (double)memory->resident >= (double)triggers->baseline * (1 + rules->growth))
			return TRIGGER_GROWTH;
	}
	return rules->every && now >= triggers->next_at ? TRIGGER_INTERVAL : TRIGGER_NONE;
}

void triggers_note_snapshot(struct triggers *triggers, const struct memory_reading *memory, int64_t began, int64_t now)
{
	triggers->baseline = memory->resident;
	bool is_at_level = nearness(&triggers->rules, memory) >= 1;
	triggers->level_is_spent |= is_at_level;
	// With little page cache, one snapshot stands for both.
	triggers->pinned_level_is_spent |= pinned_nearness(&triggers->rules, memory) >= (is_at_level ? REARM_BELOW : 1);
	triggers->heap_level_is_spent |= heap_nearness(&triggers->rules, memory) >= 1;
	int64_t every = triggers->rules.every;
	if (every && began >= triggers->next_at)
		triggers->next_at = later_by(began - (began - triggers->next_at) % every, every);
	// However slow snapshots are, the target is left alone for half of the time.
	triggers->next_at = MAX(triggers->next_at, now + (now - began));
}
