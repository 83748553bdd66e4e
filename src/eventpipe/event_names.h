// The runtime's own events carry no names, so those are kept here.
#pragma once

#include "eventpipe/nettrace.h"

/** The name in the trace, else the one in the runtime's manifest, else NULL. */
const char *event_name(const struct nettrace_kind *kind);
