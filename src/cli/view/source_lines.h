// The route `lines`: the source around a line of a file that a recording names.
#pragma once

#include "cli/view/routes.h"

MUST_USE struct error *view_source_lines(const struct view *view, const struct request *request, struct answer *answer);
