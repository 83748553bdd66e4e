#include "analysis/gauges.h"

#include "model/known_types.h"
#include "model/values.h"

struct gauge {
	const struct field *count, *count_less;
	bool looked_up;
};

struct gauges gauges_make(const struct snapshot *snapshot)
{
	return (struct gauges){ snapshot, xcalloc(snapshot->types.count + 1, sizeof(struct gauge)) };
}

void gauges_deinit(struct gauges *gauges)
{
	free(TAKE(gauges->by_type));
}

bool gauges_read(struct gauges *gauges, uint32_t collection, uint32_t *ret)
{
	const struct snapshot *snapshot = gauges->snapshot;
	struct gauge *gauge = &gauges->by_type[snapshot->graph.type[collection]];
	if (!gauge->looked_up) {
		const struct type *type = snapshot_type_of(snapshot, collection);
		const struct known_type *known = known_type_of(&snapshot->types, type);
		*gauge = (struct gauge){ known_list_find(known->count, type), known_list_find(known->count_less, type),
					 true };
	}
	uint64_t count = 0, less = 0;
	if (!gauge->count || !values_read_safe_field(snapshot, collection, gauge->count, 0, &count))
		return false;
	if (gauge->count_less && !values_read_safe_field(snapshot, collection, gauge->count_less, 0, &less))
		return false;
	// The counters of a queue wrap around.
	*ret = (uint32_t)MAX((int32_t)(count - less), 0);
	return true;
}
