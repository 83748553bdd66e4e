// A SOURCE as --within, --baseline and --only narrow it.
#pragma once

#include "cli/input.h"
#include "query/subset.h"

#define OPTIONS_SUBSET " type within baseline only "

/** Zeroed, it holds nothing. */
struct subset_input {
	struct input input; // for the dead, the baseline
	struct subset subset;
	// Private:
	struct input other;
	struct survival survival;
};

/** Reads --within. The names belong to @arguments. */
MUST_USE struct error *arguments_read_within(const struct arguments *arguments, struct within_vec *ret);

/** A usage error for a --baseline without --only, where that means nothing. */
MUST_USE struct error *arguments_refuse_growth(const struct arguments *arguments);

/**
 * Loads the first operand with the graph_parts in @parts, and with --only matches it with the baseline. How sure that
 * is goes to @answer. Without --only, a baseline is left to the caller.
 */
MUST_USE struct error *subset_input_load(struct subset_input *input, const struct arguments *arguments, unsigned parts,
					 struct answer *answer);
void subset_input_deinit(struct subset_input *input);
