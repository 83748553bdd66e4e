// What a watch knows, as Prometheus metrics. They are sizes, counts and the names of programs, and nothing from a heap.
#pragma once

#include "cli/watch.h"

/** From the last readings: it asks no process. The caller owns the text. */
struct buffer watch_metrics(const struct watch *watch);
