// `refs`: the tree of references between types.
#pragma once

#include "query/subset.h"

#define REFS_PARTS PART_SLOTS
#define REFS_MAX_DEPTH 16

// The two trees of one type, as the page asks for them with `within`. A snapshot's memo keeps these.
#define REFS_USUAL_TOP 20
#define REFS_USUAL_DEPTH(incoming) ((incoming) ? 4u : 2u)

struct refs_question {
	const char *type; // a pattern for the tops of the tree, or NULL
	bool incoming;
	unsigned depth; // levels below the top, not counting arrays and the insides of collections; 0 is the default
	size_t top;     // for each level
	struct subset subset;
	const char *through; // a name on each line: only the rows on that way down, and `depth` levels below it
};

/** @baseline may be NULL. */
MUST_USE struct error *query_refs(const struct subject *subject, const struct subject *baseline,
				  const struct refs_question *question, struct answer *answer);

/** Puts the usual tree of the type with the name @type into the memo of @snapshot. @baseline may be NULL. */
MUST_USE struct error *refs_prepare(const struct snapshot *snapshot, const struct snapshot *baseline, const char *type,
				    bool incoming);
