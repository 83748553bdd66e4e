// One cause is one finding: what follows from another finding becomes part of it.
#pragma once

#include "analysis/diagnosis.h"

/** The observations of @diagnosis must be among its findings already. */
void diagnosis_fold(struct diagnosis *diagnosis, const struct history *history);
