#include "server/server.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "query/answer.h"
#include "server/http.h"
#include "server/jobs.h"
#include "server/page.h"

#define API_PREFIX "/api/"
#define MOST_HEADER_BYTES (64 * KIB) // with the URL, which may hold a query in SQL
#define MOST_BODY_BYTES KIB
#define IDLE_SECONDS 60
#define TICK_MICROSECONDS 100000
// A browser has six connections to a server, so no request may keep one for long.
#define LONGEST_WAIT (300 * MILLISECOND)

enum status {
	STATUS_OK = 200,
	STATUS_AT_WORK = 202,
	STATUS_BAD_REQUEST = 400,
	STATUS_FORBIDDEN = 403,
	STATUS_NOT_FOUND = 404,
	STATUS_NO_SUCH_ANSWER = 422,
	STATUS_FAILED = 500,
};

struct waiter {
	struct evhttp_request *http;
	struct job *job;
	int64_t deadline;
};
DEFINE_VEC(waiter_vec, struct waiter);

struct server {
	struct listener *listener;
	struct backend *backend;
	struct http http;
	struct event *tick, *ring;
	int doorbell;
	struct jobs *jobs;
	struct waiter_vec waiters;
};

static void send_reply(struct evhttp_request *http, enum status status, const char *type, const void *body, size_t size)
{
	http_add_header(http, "Referrer-Policy", "same-origin");
	// The rest of the policy is in the page, so that an exported one has it too.
	http_add_header(http, "Content-Security-Policy", "frame-ancestors 'none'");
	http_reply(http, (int)status, type, body, size);
}

/** Takes over the reference to @json. */
static void send_json(struct evhttp_request *http, enum status status, json_t *json)
{
	AUTO(drop_memory) char *text = json_dumps(json, JSON_COMPACT);
	json_decref(json);
	send_reply(http, status, "application/json", text, strlen(text));
}

static void send_error(struct evhttp_request *http, enum status status, const struct error *error)
{
	send_json(http, status,
		  json_pack("{so so}", "error", json_text(error->message), "hint", json_text(error->hint)));
}

static enum status status_of(const struct error *error)
{
	if (error->kind == ERROR_USAGE)
		return STATUS_BAD_REQUEST;
	if (error->kind == ERROR_NOT_FOUND || error->kind == ERROR_UNSUPPORTED || error->kind == ERROR_OPAQUE_HEAP)
		return STATUS_NO_SUCH_ANSWER;
	return STATUS_FAILED;
}

/** Tells whether it was answered. */
static bool answer_waiter(const struct waiter *waiter)
{
	const struct buffer *json = NULL;
	const struct error *error = NULL;
	if (!job_take_answer(waiter->job, &json, &error)) {
		if (clock_now() < waiter->deadline)
			return false;
		AUTO(drop_memory) char *progress = job_progress(waiter->job);
		send_json(waiter->http, STATUS_AT_WORK, json_pack("{so}", "progress", json_text(progress)));
	} else if (error) {
		send_error(waiter->http, status_of(error), error);
	} else {
		send_reply(waiter->http, STATUS_OK, "application/json", json->data, json->size);
	}
	job_release(waiter->job);
	return true;
}

static void tend(struct server *server)
{
	jobs_tend(server->jobs);
	size_t kept = 0;
	VEC_FOR_EACH (waiter, &server->waiters)
		if (!answer_waiter(waiter))
			server->waiters.items[kept++] = *waiter;
	server->waiters.count = kept;
}

static struct error *serve_api(struct server *server, struct evhttp_request *http, const char *route, const char *query)
{
	AUTO(request_deinit) struct request request = { 0 };
	TRY(request_init(&request, route, query));
	if (evhttp_request_get_command(http) == EVHTTP_REQ_POST) {
		TRY(server->backend->act(server->backend, &request));
		send_json(http, STATUS_OK, json_object());
		return NULL;
	}
	struct waiter waiter = { http, jobs_ask(server->jobs, &request), clock_now() + LONGEST_WAIT };
	waiter_vec_push(&server->waiters, waiter);
	tend(server);
	return NULL;
}

/** The page has its token in the URL. Its requests have it in a header, which no other site can set. */
static struct error *check_caller(const struct server *server, struct evhttp_request *http, bool is_api,
				  const char *query)
{
	struct caller caller = http_caller(http);
	AUTO(request_deinit) struct request page = { 0 };
	if (!is_api)
		caller.token = error_discard(request_init(&page, "", query)) ? NULL : request_value(&page, "token");
	return listener_check_caller(server->listener, &caller);
}

static void on_request(struct evhttp_request *http, void *context)
{
	struct server *server = context;
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(http);
	const char *path = evhttp_uri_get_path(uri) ?: "", *query = evhttp_uri_get_query(uri);
	bool is_api = starts_with(path, API_PREFIX);
	AUTO(drop_error) struct error *error = check_caller(server, http, is_api, query);
	if (error && is_api) {
		send_error(http, STATUS_FORBIDDEN, error);
	} else if (error) {
		AUTO(drop_memory) char *text = xasprintf("heapwhy: %s\n  %s\n", error->message, error->hint);
		send_reply(http, STATUS_FORBIDDEN, "text/plain", text, strlen(text));
	} else if (is_api) {
		error = serve_api(server, http, path + strlen(API_PREFIX), query);
		if (error)
			send_error(http, status_of(error), error);
	} else if (strcmp(path, "/") == 0) {
		send_reply(http, STATUS_OK, "text/html; charset=utf-8", page_html().data, page_html().size);
	} else {
		error = error_hint(error_not_found("there is nothing at this path"), "The page is at /.");
		send_error(http, STATUS_NOT_FOUND, error);
	}
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	(void)fd, (void)what;
	struct server *server = context;
	eventfd_read(server->doorbell, &(eventfd_t){ 0 });
	tend(server);
	if (!server->backend->goes_on(server->backend))
		event_base_loopbreak(server->http.events);
}

static bool server_start(struct server *server)
{
	const struct http_plan plan = {
		EVHTTP_REQ_GET | EVHTTP_REQ_POST, MOST_HEADER_BYTES, MOST_BODY_BYTES, IDLE_SECONDS, on_request, server
	};
	server->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (server->doorbell < 0 || !http_init(&server->http, server->listener, &plan))
		return false;
	server->jobs = jobs_create(server->backend, server->doorbell);
	server->tick = event_new(server->http.events, -1, EV_PERSIST, on_tick, server);
	server->ring = event_new(server->http.events, server->doorbell, EV_READ | EV_PERSIST, on_tick, server);
	return server->tick && server->ring &&
	       event_add(server->tick, &(struct timeval){ .tv_usec = TICK_MICROSECONDS }) == 0 &&
	       event_add(server->ring, NULL) == 0;
}

static void server_stop(struct server *server)
{
	VEC_FOR_EACH (waiter, &server->waiters) {
		waiter->deadline = 0;
		answer_waiter(waiter);
	}
	waiter_vec_deinit(&server->waiters);
	if (server->tick)
		event_free(server->tick);
	if (server->ring)
		event_free(server->ring);
	http_deinit(&server->http);
}

struct error *server_run(struct listener *listener, struct backend *backend, bool *is_busy)
{
	struct server server = { listener, backend, .doorbell = -1 };
	struct error *error = NULL;
	if (!server_start(&server) || event_base_dispatch(server.http.events) < 0)
		error = error_hint(error_os(errno, "serving the page"), "Raise the limit on open files.");
	server_stop(&server);
	*is_busy = !jobs_destroy(server.jobs);
	if (!*is_busy)
		drop_fd(&server.doorbell);
	return error;
}
