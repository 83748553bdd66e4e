// How answers tell of a process that ran out of memory.
#pragma once

#include "model/fate.h"
#include "query/answer.h"

/** null, unless it ran out of memory. */
json_t *json_out_of_memory(const struct fate *fate);

/** Sets the key `out_of_memory`, and if it did run out, says so in a line. */
void answer_tell_out_of_memory(struct answer *answer, const struct fate *fate);
