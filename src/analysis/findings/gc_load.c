#include "analysis/findings/gc_load.h"

#define LEAST_DURATION (3 * SECOND)

static struct gc_load load_since(const struct checkpoint *from, const struct checkpoint *to)
{
	int64_t stopped = to->snapshot_pause - from->snapshot_pause;
	struct gc_load load = { from, to, .duration = to->time - from->time - stopped };
	// A snapshot that stops a GC lengthens its pause, and nothing tells which did.
	for (enum gc_class i = 0; i < GC_CLASS_COUNT; i++)
		load.gcs[i] = (struct gc_tally){ to->gcs[i].count - from->gcs[i].count,
						 MAX(to->gcs[i].pause - from->gcs[i].pause - stopped, 0) };
	return load;
}

bool gc_load_measure(const struct site_history *sites, struct gc_load *ret)
{
	const struct checkpoint *latest = &sites->latest;
	*ret = load_since(sites->stored, latest);
	if (!sites->stored_count || ret->duration < LEAST_DURATION)
		return false;
	const struct checkpoint *lately = site_history_before(sites, latest->time - ret->duration / 4);
	struct gc_load last = load_since(lately ?: sites->stored, latest);
	if (last.duration >= TREND_LEAST_WINDOW && gc_load_share(&last, GCS_ALL) >= GC_NOTABLE_SHARE &&
	    gc_load_share(&last, GCS_ALL) >= 2 * gc_load_share(ret, GCS_ALL))
		*ret = last;
	return true;
}

bool gc_load_is_lasting(const struct gc_load *load, const struct site_history *sites)
{
	int64_t third = (load->to->time - load->from->time) / 3;
	const struct checkpoint *bounds[] = { load->from, site_history_before(sites, load->from->time + third),
					      site_history_before(sites, load->to->time - third), load->to };
	unsigned notable = 0;
	for (size_t i = 0; i + 1 < ARRAY_LENGTH(bounds); i++) {
		struct gc_load part = load_since(bounds[i] ?: load->from, bounds[i + 1] ?: load->from);
		notable += part.duration > 0 && gc_load_share(&part, GCS_ALL) >= GC_NOTABLE_SHARE;
	}
	return notable >= 2;
}

struct site_state gc_load_of_site(const struct gc_load *load, uint32_t site)
{
	struct site_state before = checkpoint_state(load->from, site), now = checkpoint_state(load->to, site);
	return (struct site_state){
		.held = now.held - before.held,
		.allocated = now.allocated - before.allocated,
		.allocated_count = now.allocated_count - before.allocated_count,
	};
}

void gc_load_describe(const struct gc_load *load, enum gc_class of, struct finding *finding)
{
	if (gc_load_share(load, of) >= GC_SEVERE_SHARE)
		finding->class = CLASS_CAUSE;
	finding_add_integer(finding, "gcs", load->gcs[of].count);
	finding_add_real(finding, "gc_share", gc_load_share(load, of));
	finding_add_real(finding, "seconds", (double)load->duration / SECOND);
	FINDING_SET_NEXT(finding, "stacks", "--cost", "allocated");
}
