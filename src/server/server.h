// HTTP: the page at /, and the backend's answers at /api/ROUTE. docs/reference/web.md has the protocol.
#pragma once

#include "server/listener.h"
#include "server/request.h"

/**
 * Serves until the backend says stop. It takes the socket of @listener.
 * *@is_busy tells that a thread is still inside the backend, which then has to stay as it is until heapwhy exits.
 */
MUST_USE struct error *server_run(struct listener *listener, struct backend *backend, bool *is_busy);
