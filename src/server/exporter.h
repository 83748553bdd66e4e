// HTTP for scrapers. It has no thread, and serves while its owner waits. Only GET is taken, so a caller changes
// nothing.
#pragma once

#include "server/listener.h"
#include "server/request.h"

struct exporter;

/** A request that has passed the guards. It lasts until it is answered, even if its caller has gone. */
struct scrape;

/** Answers at once or later, unless it returns an error, which is then the answer. The route is the whole path. */
typedef struct error *scrape_handler(void *context, struct scrape *scrape, const struct request *request);

/** It takes the socket of @listener. That and @token, which may be NULL, must outlive it. */
MUST_USE struct error *exporter_create(struct listener *listener, const char *token, scrape_handler *handler,
				       void *context, struct exporter **ret);
/** Answer every scrape first. Accepts NULL. */
void exporter_destroy(struct exporter *exporter);

/** Serves for up to @timeout. It returns early after some work, or if @alarm is readable. */
void exporter_wait(struct exporter *exporter, int alarm, int64_t timeout);

void scrape_answer(struct scrape *scrape, const char *type, const struct buffer *body);
void scrape_fail(struct scrape *scrape, const struct error *error);
