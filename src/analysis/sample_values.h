// A few values of the objects that a finding is about. They are the target's secrets.
#pragma once

#include "analysis/findings/finding.h"

/** Adds lines such as `Shop.Order.Customer = "Ada"`: of strings, or else of the numbers in the user's objects. */
void sample_values(const struct evidence *evidence, const struct suspect *suspect, struct text_vec *values);
