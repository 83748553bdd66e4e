// The last step of a diagnosis: the inspectors conclude, and all findings are ranked.
#pragma once

#include "analysis/diagnosis.h"
#include "analysis/site_history.h"

/** @diagnosis is that of @history, or zeroed if that is empty. @activity, that of @sites, may be NULL. */
void diagnosis_conclude(struct diagnosis *diagnosis, struct history *history, const struct site_history *sites,
			const struct activity *activity, const struct diagnosis_options *options);
