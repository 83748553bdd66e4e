// A SOURCE's stack samples, as the model.
#pragma once

#include "model/profile.h"
#include "source/source.h"

/** @source must be a trace; without samples its profile is empty. PDBs are looked for as @options say. */
MUST_USE struct error *source_load_profile(struct source *source, const struct capture_options *options,
					   struct profile **ret);
