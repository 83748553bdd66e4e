// What `why` says of the process as a whole: where the memory is that the findings do not explain.
#pragma once

#include "query/why.h"

void why_say_totals(const struct why_question *question, struct answer *answer);

/** How each row of the ledger changed from the first snapshot to the last, or null if that is not known. */
json_t *why_ledger_change_as_json(const struct history *history);
