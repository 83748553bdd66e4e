// What the page asks of the server, apart from HTTP: a route and its parameters.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"

struct parameter {
	char *name, *value;
};
DEFINE_VEC(parameter_vec, struct parameter);

/** It owns its strings. */
struct request {
	char *route;                     // "heap"
	struct parameter_vec parameters; // by name, then by value. Only `within` may be repeated
};

/** @query is what follows the "?" of a URL, or NULL. @request may be deinitialised whether or not this succeeds. */
MUST_USE struct error *request_init(struct request *request, const char *route, const char *query);
void request_deinit(struct request *request);

/** NULL if it was not given. */
const char *request_value(const struct request *request, const char *name);

/** "heap?by=type&source=1", the same for every spelling of a request. web/src/api/client.ts makes the same key. */
NEVER_NULL char *request_key(const struct request *request);

/** What gives the server its answers. */
struct backend {
	/** On a thread of its own. Appends a JSON object. It may tell server_progress() how it goes. */
	struct error *(*answer)(struct backend *backend, const struct request *request, struct buffer *json);
	/** Quick. Text to free() that changes whenever the answer may have, or NULL if no answer is to be kept. */
	char *(*version)(struct backend *backend, const struct request *request);
	/** Quick. Carries out a POST. */
	struct error *(*act)(struct backend *backend, const struct request *request);
	/** Called ten times a second. The server stops once it says false. */
	bool (*goes_on)(struct backend *backend);
};
