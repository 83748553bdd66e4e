// What both forms of the `threads` question have in common: the story of a snapshot, and how its parts are shown.
#pragma once

#include "analysis/waits/wait_faults.h"
#include "query/subject.h"

/** Analyses the snapshot, and opens @answer, which keeps the story's text. Fails if there are no fields to read. */
MUST_USE struct error *wait_report_open(struct wait_graph *graph, struct wait_story *story,
					const struct subject *subject, struct answer *answer);

/** Adds a paragraph to the text, and an object to the JSON's `findings`. */
void wait_report_add_fault(const struct wait_story *story, const struct wait_fault *fault, struct answer *answer);

/** Adds the pool's size and queue to the text and the JSON. */
void wait_report_show_pool(const struct wait_story *story, struct answer *answer);

/** { type, address, name, owner_thread, certain }, or NULL if @waiter waits for no known object. */
json_t *wait_object_as_json(const struct wait_story *story, uint32_t waiter);
