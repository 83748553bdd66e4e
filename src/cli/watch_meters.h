// Tends the meters of a watch, and what is known of their processes besides: ledgers, and how they ended.
#pragma once

#include "cli/watch.h"

MUST_USE struct error *watch_meters_begin(struct watch *watch);
/** Takes every meter away. */
void watch_meters_end(struct watch *watch);

/** Gives @target a meter for @process, which it takes over, in place of any other. */
void watch_meters_add(struct watch *watch, struct watched *target, struct process *process);

/** Does what is due. A target whose process has ended loses its meter once it has no recorder. */
void watch_meters_step(struct watch *watch);

/** Looks whether the shift of @target has stored a snapshot. */
void watch_meters_notice_snapshot(const struct watch *watch, struct watched *target);
