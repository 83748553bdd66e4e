// A page that needs no server: the same page, with answers stored in it under the requests that it will make.
#pragma once

#include "cli/view/routes.h"

struct report {
	const struct view *view;
	json_t *answers; // by request_key(): each compressed, in base64
	size_t size;     // of those
	size_t left_out; // answers that did not fit
};

struct report report_make(const struct view *view);
void report_deinit(struct report *report);

/** Stores the answer to the request "ROUTE?QUERY", or its error, while there is room. */
PRINTF_LIKE(2) void report_add(struct report *report, const char *format, ...);

/** The same, and gives the answer or the error as a new reference. */
MUST_USE PRINTF_LIKE(2) json_t *report_add_and_read(struct report *report, const char *format, ...);

MUST_USE struct error *report_write(const struct report *report, int fd, const char *name);
