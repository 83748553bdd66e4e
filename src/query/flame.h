// The views `flame` and `flame-reverse` of `stacks`: a call tree as JSON, small enough to draw.
#pragma once

#include "query/stack_views.h"

MUST_USE struct error *flame_show(const struct stack_views *views);
