// What the page's server and the metrics' have in common, over libevent.
#pragma once

#include <event2/event.h>
#include <event2/http.h>

#include "server/listener.h"

struct http_plan {
	uint16_t methods; // EVHTTP_REQ_ flags
	ssize_t most_header_bytes, most_body_bytes;
	int idle_seconds;
	void (*on_request)(struct evhttp_request *request, void *context);
	void *context;
};

struct http {
	struct event_base *events;
	struct evhttp *server;
};

/** Takes over the socket of @listener. False, with errno, on failure; it then needs http_deinit() all the same. */
MUST_USE bool http_init(struct http *http, struct listener *listener, const struct http_plan *plan);
void http_deinit(struct http *http);

/** Its token is that of the Authorization header. */
struct caller http_caller(struct evhttp_request *request);

void http_add_header(struct evhttp_request *request, const char *name, const char *value);

/** No cache keeps the reply, and no other site can load it. */
void http_reply(struct evhttp_request *request, int status, const char *type, const void *body, size_t size);
