// When steady growth will reach a limit.
#pragma once

#include "analysis/diagnosis.h"

/** Sets the `limit` of each finding that grows steadily. All that grow toward one limit count together. */
void diagnosis_forecast(struct diagnosis *diagnosis, const struct history *history);
