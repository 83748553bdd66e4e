#include "server/exporter.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

#include "base/clock.h"
#include "query/text.h"

#define BEARER "Bearer "
#define MOST_HEADER_BYTES (16 * KIB)
#define IDLE_SECONDS 120
#define STATUS_FORBIDDEN 403

struct exporter {
	const struct listener *listener;
	const char *token;
	scrape_handler *handler;
	void *context;
	struct event_base *events;
	struct evhttp *http;
};

static void send_reply(struct evhttp_request *http, int status, const char *type, const struct buffer *body)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(http);
	evhttp_add_header(headers, "Content-Type", type);
	evhttp_add_header(headers, "Cache-Control", "no-store");
	evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
	evhttp_add_header(headers, "Cross-Origin-Resource-Policy", "same-origin");
	if (body->size)
		evbuffer_add(evhttp_request_get_output_buffer(http), body->data, body->size);
	evhttp_send_reply(http, status, NULL, NULL);
}

static void send_error(struct evhttp_request *http, int status, const struct error *error)
{
	AUTO(buffer_deinit) struct buffer body = { 0 };
	buffer_append_text(&body, "heapwhy: ");
	text_append_safe(&body, error->message);
	buffer_append_text(&body, "\n  ");
	text_append_safe(&body, error->hint ?: "The page at / lists what is served.");
	buffer_append_u8(&body, '\n');
	// Without it, pprof shows the status alone.
	evhttp_add_header(evhttp_request_get_output_headers(http), "X-Go-Pprof", "1");
	send_reply(http, status, "text/plain; charset=utf-8", &body);
}

void scrape_answer(struct scrape *scrape, const char *type, const struct buffer *body)
{
	send_reply((struct evhttp_request *)scrape, HTTP_OK, type, body);
}

void scrape_fail(struct scrape *scrape, const struct error *error)
{
	int status = error->kind == ERROR_USAGE       ? HTTP_BADREQUEST
		     : error->kind == ERROR_NOT_FOUND ? HTTP_NOTFOUND
		     : error->kind == ERROR_TIMEOUT   ? HTTP_SERVUNAVAIL
						      : HTTP_INTERNAL;
	send_error((struct evhttp_request *)scrape, status, error);
}

static struct error *check_caller(const struct exporter *exporter, struct evhttp_request *http)
{
	const struct evkeyvalq *headers = evhttp_request_get_input_headers(http);
	struct caller caller = { evhttp_find_header(headers, "Host"), evhttp_find_header(headers, "Origin"), NULL };
	const char *authorization = evhttp_find_header(headers, "Authorization");
	if (authorization && strncmp(authorization, BEARER, strlen(BEARER)) == 0)
		caller.token = authorization + strlen(BEARER);
	return listener_check_scraper(exporter->listener, exporter->token, &caller);
}

static void on_request(struct evhttp_request *http, void *context)
{
	struct exporter *exporter = context;
	AUTO(drop_error) struct error *error = check_caller(exporter, http);
	if (error) {
		send_error(http, STATUS_FORBIDDEN, error);
		return;
	}
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(http);
	AUTO(request_deinit) struct request request = { 0 };
	error = request_init(&request, evhttp_uri_get_path(uri) ?: "", evhttp_uri_get_query(uri));
	error = error ?: exporter->handler(exporter->context, (struct scrape *)http, &request);
	if (error)
		scrape_fail((struct scrape *)http, error);
}

static void stay_silent(int severity, const char *message)
{
	(void)severity, (void)message;
}

struct error *exporter_create(struct listener *listener, const char *token, scrape_handler *handler, void *context,
			      struct exporter **ret)
{
	event_set_log_callback(stay_silent);
	struct exporter *exporter = xcalloc(1, sizeof(*exporter));
	*exporter = (struct exporter){ listener, token, handler, context, .events = event_base_new() };
	exporter->http = exporter->events ? evhttp_new(exporter->events) : NULL;
	if (!exporter->http || evhttp_accept_socket(exporter->http, take_fd(&listener->socket)) < 0) {
		struct error *error = error_hint(error_os(errno, "serving metrics"), "Raise the limit on open files.");
		exporter_destroy(exporter);
		return error;
	}
	evhttp_set_allowed_methods(exporter->http, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(exporter->http, MOST_HEADER_BYTES);
	evhttp_set_max_body_size(exporter->http, 0);
	evhttp_set_timeout(exporter->http, IDLE_SECONDS);
	evhttp_set_gencb(exporter->http, on_request, exporter);
	*ret = exporter;
	return NULL;
}

void exporter_destroy(struct exporter *exporter)
{
	if (!exporter)
		return;
	if (exporter->http) {
		event_base_loop(exporter->events, EVLOOP_NONBLOCK); // sends the last answers
		evhttp_free(exporter->http);
	}
	if (exporter->events)
		event_base_free(exporter->events);
	free(exporter);
}

static void wake(evutil_socket_t fd, short what, void *context)
{
	(void)fd, (void)what, (void)context;
}

void exporter_wait(struct exporter *exporter, int alarm, int64_t timeout)
{
	struct timespec span = clock_timespec(MAX(timeout, 0));
	struct event *bell = event_new(exporter->events, alarm, alarm < 0 ? 0 : EV_READ, wake, NULL);
	if (bell && event_add(bell, &(struct timeval){ span.tv_sec, span.tv_nsec / 1000 }) == 0)
		event_base_loop(exporter->events, EVLOOP_ONCE);
	else
		clock_sleep(timeout);
	if (bell)
		event_free(bell);
}
