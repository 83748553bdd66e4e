#include "cli/watch_routes.h"

#include <malloc.h>

#include "cli/watch_metrics.h"
#include "cli/watch_profile.h"
#include "export/prometheus.h"
#include "server/exporter.h"

#define MOST_WAITING 16
#define LONGEST_WAIT (5 * SECOND) // half of what scrapers allow by default
#define WAIT_STEP (100 * MILLISECOND)

static const char index_page[] = "/metrics             Prometheus metrics\n"
				 "/debug/pprof/heap    live bytes by stack, for pprof, Pyroscope and Parca\n"
				 "/debug/pprof/allocs  the same profile, with allocated bytes first\n";

struct waiting_scrape {
	struct scrape *scrape;
	struct profile_question question;
};
DEFINE_VEC(waiting_scrape_vec, struct waiting_scrape);

struct watch_routes {
	struct watch *watch;
	struct exporter *exporter;
	struct waiting_scrape_vec waiting; // for the same answer of the recorders
	int64_t deadline;
};

static struct error *await_profile(struct watch_routes *routes, struct scrape *scrape, const struct request *request,
				   enum cost cost)
{
	if (routes->waiting.count == MOST_WAITING)
		return error_hint(error_create(ERROR_TIMEOUT, "%d profiles are being made", MOST_WAITING),
				  "Ask again.");
	AUTO(profile_question_deinit) struct profile_question question = { 0 };
	TRY(profile_question_init(&question, routes->watch, request, cost));
	if (!routes->waiting.count) {
		watch_profile_ask(routes->watch);
		routes->deadline = clock_now() + LONGEST_WAIT;
	}
	waiting_scrape_vec_push(&routes->waiting, (struct waiting_scrape){ scrape, question });
	question = (struct profile_question){ 0 };
	return NULL;
}

static struct error *handle(void *context, struct scrape *scrape, const struct request *request)
{
	struct watch_routes *routes = context;
	if (strcmp(request->route, "/debug/pprof/heap") == 0)
		return await_profile(routes, scrape, request, COST_LIVE_BYTES);
	if (strcmp(request->route, "/debug/pprof/allocs") == 0)
		return await_profile(routes, scrape, request, COST_ALLOCATED_BYTES);
	AUTO(buffer_deinit) struct buffer body = { 0 };
	if (strcmp(request->route, "/metrics") == 0) {
		body = watch_metrics(routes->watch);
		scrape_answer(scrape, PROMETHEUS_CONTENT_TYPE, &body);
	} else if (strcmp(request->route, "/") == 0) {
		buffer_append_text(&body, index_page);
		scrape_answer(scrape, "text/plain; charset=utf-8", &body);
	} else {
		return error_not_found("there is nothing at this path");
	}
	return NULL;
}

static void answer_waiting(struct watch_routes *routes)
{
	VEC_FOR_EACH (waiting, &routes->waiting) {
		AUTO(buffer_deinit) struct buffer body = { 0 };
		AUTO(drop_error) struct error *error = watch_profile_write(routes->watch, &waiting->question, &body);
		if (error)
			scrape_fail(waiting->scrape, error);
		else
			scrape_answer(waiting->scrape, "application/octet-stream", &body);
		profile_question_deinit(&waiting->question);
	}
	routes->waiting.count = 0;
	malloc_trim(0);
}

struct error *watch_routes_create(struct watch *watch, struct watch_routes **ret)
{
	AUTO(drop_watch_routes) struct watch_routes *routes = xcalloc(1, sizeof(*routes));
	routes->watch = watch;
	TRY(exporter_create(watch->listener, watch->token, handle, routes, &routes->exporter));
	*ret = TAKE(routes);
	return NULL;
}

void watch_routes_destroy(struct watch_routes *routes)
{
	if (!routes)
		return;
	answer_waiting(routes);
	waiting_scrape_vec_deinit(&routes->waiting);
	exporter_destroy(routes->exporter);
	free(routes);
}

void watch_routes_serve(struct watch_routes *routes, int alarm, int64_t timeout)
{
	exporter_wait(routes->exporter, alarm, routes->waiting.count ? MIN(timeout, WAIT_STEP) : timeout);
	if (routes->waiting.count && (watch_profile_is_ready(routes->watch) || clock_now() >= routes->deadline))
		answer_waiting(routes);
}
