// The sentences of `why` for a verdict other than `leak`.
#pragma once

#include "query/why.h"

void why_say_verdict(const struct why_question *question, struct answer *answer);

/** The same lines, without the label that begins the first. */
json_t *why_verdict_as_json(const struct why_question *question);
