// The parts that answers about an activity share.
#pragma once

#include "analysis/tick_range.h"
#include "query/subject.h"

/** Opens the text with a line that names the process and the time, and takes over the activity's warnings. */
void activity_introduce(const struct activity *activity, const struct tick_range *range, struct answer *answer);

/** Sets `estimated`, and warns of what the facts of @account leave in doubt. */
void activity_qualify(const struct activity *activity, enum account account, struct answer *answer);

/** A time in a recording, precise enough for --from and --to: "12.0 s", "01:02:03". */
struct short_text text_moment(int64_t time);

/** "±3%", or "" for NAN. */
struct short_text text_error(double error);
/** Up, to four places. */
double error_rounded(double error);
/** null for NAN. */
json_t *json_error(double error);
