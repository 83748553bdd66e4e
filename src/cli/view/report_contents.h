// What a report holds: the requests that the pages in web/src/pages make, the most telling first.
#pragma once

#include "cli/view/report.h"

/** Of the view's last file, compared with its first if there are two. Fails if it can answer nothing. */
MUST_USE struct error *report_fill(struct report *report, bool shows_values, struct answer *summary);
