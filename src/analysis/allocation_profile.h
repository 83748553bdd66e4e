// One account of an activity as a profile, for call trees and for other tools.
#pragma once

#include "analysis/allocations.h"

/**
 * Fills the activity's own profile with a sample for each site of @account that has any cost, and returns it. Costs
 * that the account cannot tell are left out. Call it once.
 */
const struct profile *allocation_profile(struct allocations *allocations, enum account account);

/** Resident or live bytes where those are known, and else allocated ones. */
enum cost allocation_default_cost(const struct activity *activity, enum account account);

/** Of the estimated @cost of @sample. For a count, it takes the allocations of a site to be of like size. */
double allocation_variance(const struct profile *profile, size_t sample, enum cost cost, uint64_t interval);
