// What the commands that read stack samples share: --wall, --from and --to.
#pragma once

#include "base/clock.h"
#include "cli/command.h"
#include "model/profile.h"

/** A command's own options are these, or start with them. */
struct time_options {
	bool wall;
	const char *from, *to;
};

// clang-format off
#define WALL_OPTION_ROW \
	{ "wall", NULL, OPTION_FLAG, offsetof(struct time_options, wall), "wall time, which counts waiting too, instead of CPU time", 0 }
#define TIME_OPTION_ROWS \
	WALL_OPTION_ROW, \
	{ "from", "D", OPTION_TEXT, offsetof(struct time_options, from), "leave out the first D of the file", 0 }, \
	{ "to", "D", OPTION_TEXT, offsetof(struct time_options, to), "leave out what comes after the first D", 0 }
// clang-format on

struct time_range {
	enum cost cost;
	int64_t from, to; // `to` is 0 for the end
};

MUST_USE struct error *time_options_parse(const struct time_options *options, struct time_range *ret);

/** The samples of @source in @range, or an error that says why there are none. */
MUST_USE struct error *profile_input_load(const struct arguments *arguments, struct source *source,
					  const struct time_range *range, struct profile **ret);

/** The same, of all its time. */
MUST_USE struct error *profile_input_read(const struct arguments *arguments, struct source *source,
					  struct profile **ret);

/** The samples of @whole in @range. All else is borrowed. Deinitialise @part whether or not this succeeds. */
MUST_USE struct error *profile_part_init(struct profile *part, const struct profile *whole, const char *name,
					 const struct time_range *range);
void profile_part_deinit(struct profile *part);
