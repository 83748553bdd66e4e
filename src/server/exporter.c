#include "server/exporter.h"

#include <errno.h>

#include "base/clock.h"
#include "query/text.h"
#include "server/http.h"

#define MOST_HEADER_BYTES (16 * KIB)
#define IDLE_SECONDS 120
#define STATUS_FORBIDDEN 403

struct exporter {
	const struct listener *listener;
	const char *token;
	scrape_handler *handler;
	void *context;
	struct http http;
};

static void send_error(struct evhttp_request *http, int status, const struct error *error)
{
	AUTO(buffer_deinit) struct buffer body = { 0 };
	buffer_append_text(&body, "heapwhy: ");
	text_append_safe(&body, error->message);
	buffer_append_text(&body, "\n  ");
	text_append_safe(&body, error->hint ?: "The page at / lists what is served.");
	buffer_append_u8(&body, '\n');
	// Without it, pprof shows the status alone.
	http_add_header(http, "X-Go-Pprof", "1");
	http_reply(http, status, "text/plain; charset=utf-8", body.data, body.size);
}

void scrape_answer(struct scrape *scrape, const char *type, const struct buffer *body)
{
	http_reply((struct evhttp_request *)scrape, HTTP_OK, type, body->data, body->size);
}

void scrape_fail(struct scrape *scrape, const struct error *error)
{
	int status = error->kind == ERROR_USAGE       ? HTTP_BADREQUEST
		     : error->kind == ERROR_NOT_FOUND ? HTTP_NOTFOUND
		     : error->kind == ERROR_TIMEOUT   ? HTTP_SERVUNAVAIL
						      : HTTP_INTERNAL;
	send_error((struct evhttp_request *)scrape, status, error);
}

static void on_request(struct evhttp_request *http, void *context)
{
	struct exporter *exporter = context;
	const struct caller caller = http_caller(http);
	AUTO(drop_error) struct error *error = listener_check_scraper(exporter->listener, exporter->token, &caller);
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

struct error *exporter_create(struct listener *listener, const char *token, scrape_handler *handler, void *context,
			      struct exporter **ret)
{
	struct exporter *exporter = xcalloc(1, sizeof(*exporter));
	*exporter = (struct exporter){ listener, token, handler, .context = context };
	const struct http_plan plan = { EVHTTP_REQ_GET, MOST_HEADER_BYTES, 0, IDLE_SECONDS, on_request, exporter };
	if (!http_init(&exporter->http, listener, &plan)) {
		struct error *error = error_hint(error_os(errno, "serving metrics"), "Raise the limit on open files.");
		exporter_destroy(exporter);
		return error;
	}
	*ret = exporter;
	return NULL;
}

void exporter_destroy(struct exporter *exporter)
{
	if (!exporter)
		return;
	if (exporter->http.server)
		event_base_loop(exporter->http.events, EVLOOP_NONBLOCK); // sends the last answers
	http_deinit(&exporter->http);
	free(exporter);
}

static void wake(evutil_socket_t fd, short what, void *context)
{
	(void)fd, (void)what, (void)context;
}

void exporter_wait(struct exporter *exporter, int alarm, int64_t timeout)
{
	struct timespec span = clock_timespec(MAX(timeout, 0));
	struct event *bell = event_new(exporter->http.events, alarm, alarm < 0 ? 0 : EV_READ, wake, NULL);
	if (bell && event_add(bell, &(struct timeval){ span.tv_sec, span.tv_nsec / 1000 }) == 0)
		event_base_loop(exporter->http.events, EVLOOP_ONCE);
	else
		clock_sleep(timeout);
	if (bell)
		event_free(bell);
}
