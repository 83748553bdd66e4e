// A watch of all .NET processes: takes in those that start, and decides which get a recorder and which a snapshot.
#pragma once

#include "cli/watch.h"

/** A process opts out with "off" in this variable, and asks for a recorder with "record". */
#define WATCH_VARIABLE "HEAPWHY_WATCH"

/** After watch_meters_step(). */
void watch_fleet_step(struct watch *watch);
