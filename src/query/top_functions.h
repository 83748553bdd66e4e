// `trace report topN`: the costliest functions, in the columns that dotnet-trace prints.
#pragma once

#include "model/profile.h"
#include "query/answer.h"

struct top_functions_question {
	enum cost cost;
	size_t count;
	bool inclusive; // order by total instead of self
	bool wraps;     // long names, instead of cutting them
};

MUST_USE struct error *query_top_functions(const struct profile *profile, const struct top_functions_question *question,
					   struct answer *answer);
