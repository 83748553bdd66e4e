// Files in memory, which the container is charged for although they are in no process.
#include "analysis/findings/container_charges.h"
#include "base/hash.h"

#define LIMIT_FRACTION 4
#define MOUNT_FRACTION 4 // a mount that is named has at least this part of the charge

// The notes after the first are the fullest mounts: a hash of the path, below the pages that are used.
#define HASH_BITS 20
#define PAGE (4 * KIB)

static uint64_t path_key(const struct tmpfs_mount *mount)
{
	return hash_bytes(mount->path, strlen(mount->path)) % (1 << HASH_BITS);
}

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	const struct container_memory *container = &inspection->snapshot->memory.container;
	notes[0] = container->charges[CHARGE_TMPFS];
	VEC_FOR_EACH (mount, &container->mounts) {
		uint64_t note = mount->used / PAGE << HASH_BITS | path_key(mount);
		for (unsigned i = 1; i < INSPECTOR_NOTES; i++) {
			uint64_t smaller = MIN(notes[i], note);
			notes[i] = MAX(notes[i], note);
			note = smaller;
		}
	}
	return NULL;
}

static uint64_t used_at_first(const struct inspection *inspection, const struct tmpfs_mount *mount)
{
	const uint64_t *notes = inspection_notes(inspection, 0);
	for (unsigned i = 1; i < INSPECTOR_NOTES; i++)
		if (notes[i] % (1 << HASH_BITS) == path_key(mount))
			return (notes[i] >> HASH_BITS) * PAGE;
	return 0;
}

/** A mount may be shared with other containers, so the fullest need not be the one: it is the nearest in size. */
static const struct tmpfs_mount *find_mount(const struct inspection *inspection, uint64_t bytes, bool is_growth)
{
	const struct tmpfs_mount *nearest = NULL;
	double best = 0;
	VEC_FOR_EACH (mount, &inspection->snapshot->memory.container.mounts) {
		uint64_t own = mount->used - (is_growth ? MIN(used_at_first(inspection, mount), mount->used) : 0);
		double likeness = (double)MIN(own, bytes) / (double)MAX(own, bytes);
		if (own >= bytes / MOUNT_FRACTION && likeness > best) {
			best = likeness;
			nearest = mount;
		}
	}
	return nearest;
}

/** In a group of many programs, such as a whole login session, the files are more likely another's. */
static bool concerns_process(const struct container_memory *container)
{
	return charge_of_other_processes(container) <=
		       container->charges[CHARGE_OWN_PRIVATE] + container->charges[CHARGE_OWN_SHARED] ||
	       (container->limit && container->charges[CHARGE_TMPFS] >= container->limit / LIMIT_FRACTION);
}

static struct error *inspect(struct inspection *inspection)
{
	const struct container_memory *container = &inspection->snapshot->memory.container;
	struct trend trend = trend_of_note(inspection);
	bool leaks = note_keeps_growing(&trend);
	if (!concerns_process(container) || !(leaks || memory_matters(inspection, lasting_note(inspection))))
		return NULL;
	uint64_t bytes = container->charges[CHARGE_TMPFS];
	const struct tmpfs_mount *mount = find_mount(inspection, leaks ? (uint64_t)trend_growth(&trend) : bytes, leaks);
	struct finding *finding = report_charge(inspection, "tmpfs", "tmpfs", bytes, &trend);
	finding->name = mount ? inspection_text(inspection, "%s", mount->path) : "shared memory";
	const char *what = mount ? inspection_text(inspection, "Files in the tmpfs at %s", mount->path)
				 : "Shared memory files in no mount that the process sees";
	finding->title = inspection_text(inspection, "%s take %s of the container's memory", what,
					 leaks ? "more and more" : text_bytes(bytes).text);
	finding->advice = mount ? "A file there is memory until it is deleted and closed. Remove those that are done "
				  "with, or write them to a disk."
				: "Look for memfds, System V segments, and mounts of other processes in the container.";
	if (mount)
		finding_add_text(finding, "mount", finding->name);
	return NULL;
}

const struct inspector tmpfs_files_inspector = { "files in a tmpfs", NEED_LEDGER, .measure = measure,
						 .inspect = inspect };
