// A made-up process that allocates and frees at random, and a way to compare what comes of its ticks.
#pragma once

#include "base/buffer.h"
#include "model/activity.h"
#include "synthetic.h"

#define SAMPLE_PID 4242
#define SAMPLE_STARTED_AT ((int64_t)1700000000 * 1000000000)

/** An allocation, or with negative bytes its end. */
struct sample_event {
	uint32_t tick, site; // tick N ends after N + 1 seconds
	int64_t bytes;
	bool is_temporary;
};
DEFINE_VEC(sample_event_vec, struct sample_event);

struct activity_sample {
	struct activity *activity;
	struct sample_event_vec events;
	uint32_t ticks;

	// Private:
	uint64_t random;
	uint32_t events_per_tick, most_sites;
	struct sample_event_vec live;
};

/** The same arguments give the same ticks, and the stored fixture depends on that. */
struct activity_sample activity_sample_make(uint64_t seed, uint32_t events_per_tick, uint32_t most_sites);
void activity_sample_deinit(struct activity_sample *sample);

/** Gives @count more ticks to @sink, and to @also unless that is NULL. */
void activity_sample_play(struct activity_sample *sample, uint32_t count, bool ends, struct tick_sink *sink,
			  struct tick_sink *also);

/** Appends the account, the type and the frames of @site. */
void site_spell_out(const struct activity *activity, uint32_t site, struct buffer *text);

/** A tick in terms that do not depend on how sites and series are numbered. */
struct transcribed_tick {
	int64_t time;
	const char *rest;         // readings and marks
	uint64_t changes, totals; // hashes
	int64_t held[ACCOUNT_COUNT];
	bool lacks_changes, is_catch_up;
};
DEFINE_VEC(transcribed_tick_vec, struct transcribed_tick);

struct transcript {
	struct tick_sink sink;
	struct transcribed_tick_vec ticks;
	struct string_pool strings;
	struct u64_vec site_hashes;
	int64_t summed[ACCOUNT_COUNT]; // what the changes say is held
	uint64_t totals;
};

struct transcript transcript_make(void);
void transcript_deinit(struct transcript *transcript);

bool activity_warns_of(const struct activity *activity, const char *text);
