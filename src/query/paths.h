// The `paths` question, and how any answer shows a path.
#pragma once

#include "analysis/paths.h"
#include "query/subset.h"

struct paths_question {
	const char *type;           // as --type takes it, or NULL
	struct path_search *search; // zeroed, or with its baseline set
	size_t top;
	struct subset subset;
	const struct snapshot *baseline; // for a subject with a memo, in place of that of the search
};

/** Makes the search one for growth since @snapshot, which is not needed afterwards. */
MUST_USE struct error *paths_question_set_baseline(const struct paths_question *question,
						   const struct snapshot *snapshot);

MUST_USE struct error *query_paths(const struct subject *subject, const struct paths_question *question,
				   struct answer *answer);

/** { count, bytes, root, steps }, where a step that the text folds away has `folded`. */
json_t *path_as_json(const struct path *path);

/**
 * Adds @path to the text, indented, with a line for the root and one for each step that is not folded. If @brief, a
 * long way through the framework to the first of the user's objects takes one line.
 */
void answer_show_path(struct answer *answer, const struct path *path, bool brief);
