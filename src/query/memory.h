// `memory`: where every resident byte is.
#pragma once

#include "query/memory_history.h"
#include "query/subject.h"

/**
 * The snapshot needs LEDGER_PARTS. With two @pages or more, of which its own is the last, the rows are shown over time.
 * @top cuts the lists of details, and never the rows that have to add up.
 */
MUST_USE struct error *query_memory(const struct subject *subject, const struct ledger_page_vec *pages, size_t top,
				    struct answer *answer);

/** The part about the container, and the key `container`. */
MUST_USE struct error *query_container_memory(const struct container_memory *container, size_t top,
					      struct answer *answer);
