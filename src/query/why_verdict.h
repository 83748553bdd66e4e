// The sentences of `why` for a verdict other than `leak`.
#pragma once

#include "query/why.h"

void why_say_verdict(const struct why_question *question, struct answer *answer);
