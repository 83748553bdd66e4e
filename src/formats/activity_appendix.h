// Ends a recording whose recorder was killed, with what another process saw afterwards.
#pragma once

#include "model/activity.h"

/** Adds one tick with @marks, whose times count from 1970, to the last activity of the file at @path. */
MUST_USE struct error *activity_append_marks(const char *path, const struct mark_vec *marks);
