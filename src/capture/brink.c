#include "capture/brink.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/short_text.h"
#include "process/cgroup.h"

#define LEAST_TO_START (24 * MIB)
#define LEAST_TO_GO_ON (12 * MIB)
// What the process may take between a look and the moment that our memory is free again.
#define TIME_TO_LET_GO (250 * MILLISECOND)
#define GROWTH_INTERVAL (50 * MILLISECOND)
#define FASTEST_GROWTH 4 // bytes in a nanosecond
#define SHORTEST_REST (5 * MILLISECOND)
#define LONGEST_REST (200 * MILLISECOND)

#define OUTSIDE_HINT "Run heapwhy from the host or from another container, such as one of `kubectl debug`."

struct error *brink_check_start(void)
{
	struct memory_room room = cgroup_room(CGROUP_OF_SELF);
	struct error *error = NULL;
	if (room.shared_oom && !room.bytes)
		error = error_create(ERROR_NOMEM,
				     "this cgroup is close to its memory limit, and if heapwhy were killed "
				     "for that, every process in it would be (memory.oom.group)");
	else if (room.to_brink < LEAST_TO_START)
		error = error_create(ERROR_NOMEM, "only %d MiB of memory are left here, and a snapshot needs %d",
				     (int)(room.to_brink / MIB), (int)(LEAST_TO_START / MIB));
	return error_hint(error, OUTSIDE_HINT);
}

static void follow_growth(struct brink *brink, int64_t now)
{
	if (now - brink->sized_at < GROWTH_INTERVAL)
		return;
	uint64_t size = process_resident_bytes(brink->process), gained = size - MIN(brink->size, size);
	// It is forgotten slowly, since a process that stands still for us or for its GC will go on.
	brink->growth =
		MAX((uint64_t)((double)gained * SECOND / (double)(now - brink->sized_at)), brink->growth / 8 * 7);
	brink->size = size;
	brink->sized_at = now;
}

static bool is_too_close(const struct brink *brink, const struct memory_room *room)
{
	if (!room->bytes && (brink->keeps_margin || room->shared_oom))
		return true;
	// A process under another limit takes nothing from our room, but then that is seldom short.
	return !room->bytes && room->to_brink < LEAST_TO_GO_ON + brink->growth * TIME_TO_LET_GO / SECOND;
}

/** Dirty pages of our own files count as taken, and need not be. */
static void write_back(void)
{
	AUTO(u32_vec_deinit) struct u32_vec files = { 0 };
	proc_list_ids(AT_FDCWD, "/proc/self/fd", &files);
	VEC_FOR_EACH (file, &files)
		if ((fcntl((int)*file, F_GETFL) & O_ACCMODE) == O_RDWR)
			sync_file_range((int)*file, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT);
}

static struct error *give_up(const struct brink *brink, const struct memory_room *room)
{
	AUTO(drop_memory)
	char *growth = brink->growth < MIB
			       ? NULL
			       : xasprintf(", while the process grew by %s/s", text_bytes(brink->growth).text);
	struct error *error = error_create(
		ERROR_NOMEM, "gave up the snapshot with only %s of memory left%s%s", text_bytes(room->to_brink).text,
		growth ?: "", brink->keeps_margin ? ", since its file is on a tmpfs, which counts as memory" : "");
	if (brink->keeps_margin)
		return error_hint(error, "Write it to a disk, or down a pipe with -o -.");
	return error_hint(error, "Take it earlier, as with --snapshot-at 70%%. " OUTSIDE_HINT);
}

static struct error *look(struct brink *brink)
{
	if (clock_now() < brink->next_look)
		return NULL;
	follow_growth(brink, clock_now());
	struct memory_room room = cgroup_room(CGROUP_OF_SELF);
	if (is_too_close(brink, &room) && room.dirty >= MIB) {
		write_back();
		room = cgroup_room(CGROUP_OF_SELF);
	}
	if (is_too_close(brink, &room))
		return give_up(brink, &room);
	int64_t rest = (int64_t)MIN(room.bytes / FASTEST_GROWTH, (uint64_t)LONGEST_REST);
	brink->next_look = clock_now() + MAX(rest, SHORTEST_REST);
	return NULL;
}

static struct error *check(struct budget_guard *guard)
{
	struct brink *brink = CONTAINER_OF(guard, struct brink, guard);
	if (clock_now() < brink->next_look)
		return NULL;
	pthread_mutex_lock(&brink->lock);
	struct error *error = look(brink);
	pthread_mutex_unlock(&brink->lock);
	return error;
}

void brink_init(struct brink *brink, const struct process *process, bool keeps_margin)
{
	*brink = (struct brink){
		.guard.check = check,
		.process = process,
		.keeps_margin = keeps_margin,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.sized_at = clock_now(),
		.size = process_resident_bytes(process),
	};
	budget_guard_set(&brink->guard);
}

void brink_deinit(struct brink *brink)
{
	if (budget_guard_current() == &brink->guard)
		budget_guard_set(NULL);
}
