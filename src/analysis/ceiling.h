// A cache or queue that is still filling grows just as a leak does. Those of the framework say where they will stop.
#pragma once

#include "analysis/findings/finding.h"

/** Whether @suspect grows like a leak, but has a bound or an expiry that stops it at a size that does no harm. */
bool ceiling_is_harmless(const struct evidence *evidence, const struct suspect *suspect);

/** Gives @finding a doubt if its ceiling is harmless, and evidence if it has a higher one. */
void ceiling_note(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding);
