// The connections that follow a service's load: those that its clients open, and those of an HttpClient's pool.
#pragma once

#include "analysis/holders.h"

/** How many more of them there are. @new_objects has the change in the number of each type of @tree. */
int64_t connections_of_load(const struct holder_tree *tree, const int64_t *new_objects);
