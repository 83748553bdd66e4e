#include "agent/mappings.h"

#include <errno.h>

#include "agent/walker.h"

#define QUEUE_LENGTH 32768u
#define CALLS_PER_BELL 2048

static struct agent_mapping *queue;
static _Atomic uint32_t added, removed;
static struct lock adding;

bool mappings_begin(void)
{
	added = removed = 0;
	queue = pages_create(QUEUE_LENGTH * sizeof(*queue));
	return queue;
}

void mappings_end(void)
{
	pages_destroy(queue, QUEUE_LENGTH * sizeof(*queue));
	queue = NULL;
}

static bool add(struct agent_mapping call)
{
	if (!lock_take(&adding))
		return false;
	uint32_t waiting = mappings_waiting();
	if (waiting < QUEUE_LENGTH) {
		queue[added % QUEUE_LENGTH] = call;
		added++;
	}
	lock_release(&adding);
	if (waiting == CALLS_PER_BELL)
		agent_ring_bell();
	return waiting < QUEUE_LENGTH;
}

void mappings_note(enum agent_mapping_kind kind, const void *address, size_t size, bool accessible,
		   const void *hook_frame)
{
	struct walker *walker = walker_borrow(&switches.native, AGENT_MMAP);
	if (!walker)
		return;
	int saved_errno = errno;
	uint32_t site = kind == AGENT_UNMAP ? AGENT_MMAP : walker_find_site(walker, hook_frame, AGENT_MMAP, 0);
	errno = saved_errno;
	if (!add((struct agent_mapping){ (uintptr_t)address, size, site, kind, accessible }))
		tally.dropped[AGENT_MMAP]++;
	walker_return(walker);
}

uint32_t mappings_waiting(void)
{
	return added - removed;
}

const struct agent_mapping *mappings_peek(uint32_t *count)
{
	uint32_t first = removed % QUEUE_LENGTH;
	*count = MIN(*count, QUEUE_LENGTH - first);
	return &queue[first];
}

void mappings_remove(uint32_t count)
{
	removed += count;
}
