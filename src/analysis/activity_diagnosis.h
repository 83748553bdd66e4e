// Completes the diagnosis of some snapshots, or of none, with what the ticks of the same process show.
#pragma once

#include "analysis/diagnosis.h"
#include "analysis/site_history.h"

/** @diagnosis is that of @history, or zeroed if that is empty. It has at most @top findings, unless that is 0. */
void diagnosis_add_activity(struct diagnosis *diagnosis, const struct history *history,
			    const struct site_history *sites, const struct activity *activity, size_t top);
