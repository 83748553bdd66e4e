// What a watch serves with --listen.
#pragma once

#include "cli/watch.h"

struct watch_routes;

/** Takes the socket of the watch's listener. */
MUST_USE struct error *watch_routes_create(struct watch *watch, struct watch_routes **ret);
/** Accepts NULL. */
void watch_routes_destroy(struct watch_routes *routes);

static inline void drop_watch_routes(struct watch_routes **routes)
{
	watch_routes_destroy(*routes);
}

/** Serves for up to @timeout, and less if there was something to do or @alarm is readable. */
void watch_routes_serve(struct watch_routes *routes, int alarm, int64_t timeout);
