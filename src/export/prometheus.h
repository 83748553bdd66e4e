// Prometheus's text format, version 0.0.4. All samples of a metric have to follow its heading.
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/** A name that ends in _total is a counter, and any other a gauge. */
struct metric {
	const char *name, *help;
};

/** A zeroed page is empty and ready. */
struct prometheus_page {
	struct buffer text;
	const struct metric *last;
};

/**
 * @labels, which may be NULL, has keys and values in turn, and @key and @text are one more label unless NULL.
 * A value may be any text. One that is empty is left out, which means the same.
 */
void prometheus_add(struct prometheus_page *page, const struct metric *metric, const struct text_vec *labels,
		    const char *key, const char *text, double value);
