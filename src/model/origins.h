// Which stacks allocated the objects of a snapshot. Only a recorder knows, and by default only of a sample.
#pragma once

#include "model/profile.h"

struct origin {
	uint32_t node;
	uint32_t stack;
	uint64_t bytes; // that it stands for: its own size, unless it is a sample
};
DEFINE_VEC(origin_vec, struct origin);

/** Zeroed, nothing is known. Objects from before the recording have no origin. */
struct origins {
	struct profile *stacks;   // frames and stacks, without samples; NULL if nothing is known
	struct origin_vec list;   // by node, at most one for each
	uint64_t sample_interval; // as in struct account_facts
	bool is_biased, from_start;
};

static inline void origins_deinit(struct origins *origins)
{
	profile_destroy(origins->stacks);
	origin_vec_deinit(&origins->list);
}
