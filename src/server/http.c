#include "server/http.h"

#include <event2/buffer.h>

#define BEARER "Bearer "

static void stay_silent(int severity, const char *message)
{
	(void)severity, (void)message;
}

bool http_init(struct http *http, struct listener *listener, const struct http_plan *plan)
{
	event_set_log_callback(stay_silent);
	http->events = event_base_new();
	http->server = http->events ? evhttp_new(http->events) : NULL;
	if (!http->server)
		return false;
	evhttp_set_allowed_methods(http->server, plan->methods);
	evhttp_set_max_headers_size(http->server, plan->most_header_bytes);
	evhttp_set_max_body_size(http->server, plan->most_body_bytes);
	evhttp_set_timeout(http->server, plan->idle_seconds);
	evhttp_set_gencb(http->server, plan->on_request, plan->context);
	return evhttp_accept_socket(http->server, take_fd(&listener->socket)) == 0;
}

void http_deinit(struct http *http)
{
	if (http->server)
		evhttp_free(http->server);
	if (http->events)
		event_base_free(http->events);
}

struct caller http_caller(struct evhttp_request *request)
{
	const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
	const char *authorization = evhttp_find_header(headers, "Authorization");
	bool has_token = authorization && starts_with(authorization, BEARER);
	return (struct caller){ evhttp_find_header(headers, "Host"), evhttp_find_header(headers, "Origin"),
				has_token ? authorization + strlen(BEARER) : NULL };
}

void http_add_header(struct evhttp_request *request, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void http_reply(struct evhttp_request *request, int status, const char *type, const void *body, size_t size)
{
	http_add_header(request, "Content-Type", type);
	http_add_header(request, "Cache-Control", "no-store");
	http_add_header(request, "X-Content-Type-Options", "nosniff");
	http_add_header(request, "Cross-Origin-Resource-Policy", "same-origin");
	if (size)
		evbuffer_add(evhttp_request_get_output_buffer(request), body, size);
	evhttp_send_reply(request, status, NULL, NULL);
}
