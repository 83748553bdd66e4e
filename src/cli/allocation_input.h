// What `stacks` and `export` share: --kind, --cost and --type, and the profile of allocations that they choose.
#pragma once

#include "cli/activity_input.h"

/** A command's own options are these, or start with them. */
struct allocation_options {
	struct time_options time;
	const char *kind, *cost, *type;
};

// clang-format off
#define ALLOCATION_OPTION_ROWS \
	{ "kind", "KIND", OPTION_TEXT, offsetof(struct allocation_options, kind), "the allocations of a recording: managed, malloc or mmap; or cpu", 0 }, \
	{ "cost", "COST", OPTION_TEXT, offsetof(struct allocation_options, cost), "what to count of allocations (default live; for mmap, resident)", 0 }, \
	{ "type", "T", OPTION_TEXT, offsetof(struct allocation_options, type), "only the allocations of this type", 0 }, \
	TIME_OPTION_ROWS
// clang-format on

enum profile_kind {
	PROFILE_OF_SOURCE, // the options leave it open
	PROFILE_OF_TIME,
	PROFILE_OF_ALLOCATIONS,
};

/** Checks all that can be checked without the source. */
MUST_USE struct error *allocation_options_parse(const struct allocation_options *options, struct time_range *range,
						enum profile_kind *kind);

/** Zeroed, it holds nothing. */
struct allocation_input {
	struct allocations allocations;
	const struct profile *profile; // the activity's
	enum account account;
	enum cost cost;
};

MUST_USE struct error *allocation_input_load(struct allocation_input *input, struct source *source,
					     const struct allocation_options *options);
void allocation_input_deinit(struct allocation_input *input);

/** Text to free(), which is the same for options that load the same profile, whatever cost they ask of it. */
MUST_USE struct error *allocation_options_aspect(const struct allocation_options *options, char **ret);

/** The cost that @options ask of @input, which was loaded from @name with options of the same aspect. */
MUST_USE struct error *allocation_input_cost(const struct allocation_input *input, const char *name,
					     const struct allocation_options *options, enum cost *ret);
