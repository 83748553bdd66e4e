#include "query/object_fates.h"

void object_fates_label(const struct survival *survival, const bool *types, struct answer *answer)
{
	uint64_t doubtful = survival->has_gaps ? 0 : survival_count_doubtful(survival, types);
	answer_set(answer, "identity", json_text(survival->has_gaps ? "incomplete" : doubtful ? "bounded" : "exact"));
	answer_set(answer, "doubtful", survival->has_gaps ? json_null() : json_integer(doubtful));
	if (survival->has_gaps || doubtful)
		answer_set(answer, "estimated", json_true());
	if (survival->has_gaps)
		answer_warn(answer, "some of the GC's events were lost between these snapshots, so any number of "
				    "survivors may be counted as both dead and new");
	else if (doubtful)
		answer_warn(
			answer,
			"a background GC ran between these snapshots, so up to %s of the survivors may be new "
			"objects in the place of dead ones of the same type and size; with DOTNET_gcConcurrent=0 in "
			"the target there is no such doubt",
			text_count(doubtful).text);
}
