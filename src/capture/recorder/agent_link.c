#include "capture/recorder/agent_link.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/thread.h"

#define MEMFD_PATH "/memfd:" AGENT_MEMFD_NAME " (deleted)"
#define HEARTBEAT_INTERVAL (500 * MILLISECOND)
#define STATE_TIMEOUT (10 * SECOND)

struct agent_link {
	int fd;
	struct agent_shared *shared;
	uint32_t read;
	pthread_t heart; // beats while the thread that reads is busy, as with a slow pipe
	bool has_heart, is_owner;
	_Atomic uint32_t is_closing;
};

static void futex_wait(_Atomic uint32_t *word, uint32_t value, int64_t limit)
{
	struct timespec span = clock_timespec(MAX(limit, 0));
	syscall(SYS_futex, word, FUTEX_WAIT, value, &span);
}

static void futex_wake(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

/** Without the seal, the target could shorten the file and so kill us. */
static bool map_descriptor(const struct process *process, uint32_t number, struct agent_link *link)
{
	char name[32], target[sizeof(MEMFD_PATH)];
	snprintf(name, sizeof(name), "fd/%u", number);
	if (readlinkat(process->folder, name, target, sizeof(target)) != sizeof(target) - 1 ||
	    memcmp(target, MEMFD_PATH, sizeof(target) - 1) != 0)
		return false;
	AUTO(drop_fd) int fd = openat(process->folder, name, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	int seals = fd < 0 ? -1 : fcntl(fd, F_GET_SEALS);
	struct stat status;
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) < 0 || status.st_size != sizeof(*link->shared))
		return false;
	void *shared = mmap(NULL, sizeof(*link->shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (shared == MAP_FAILED)
		return false;
	madvise(shared, sizeof(*link->shared), MADV_DONTFORK);
	link->shared = shared;
	link->fd = take_fd(&fd);
	return true;
}

static struct agent_link *find(const struct process *process)
{
	AUTO(u32_vec_deinit) struct u32_vec numbers = { 0 };
	AUTO(drop_memory) struct agent_link *link = xcalloc(1, sizeof(*link));
	proc_list_ids(process->folder, "fd", &numbers);
	VEC_FOR_EACH (number, &numbers)
		if (map_descriptor(process, *number, link))
			return TAKE(link);
	return NULL;
}

static void drop_link(struct agent_link **link)
{
	agent_link_destroy(*link);
}

bool agent_link_is_awaited(const struct process *process)
{
	AUTO(drop_link) struct agent_link *link = find(process);
	return link && link->shared->state == AGENT_AWAITING;
}

bool agent_link_is_gone_from(const struct process *process)
{
	AUTO(buffer_deinit) struct buffer maps = { 0 };
	return !error_discard(process_read_file(process, "maps", &maps)) && !strstr(buffer_text(&maps), MEMFD_PATH) &&
	       !process_has_exited(process);
}

uint32_t agent_link_ring(struct agent_link *link)
{
	uint32_t bell = ++link->shared->bell;
	futex_wake(&link->shared->bell);
	return bell;
}

bool agent_link_name_ptracer(const struct process *process)
{
	AUTO(drop_link) struct agent_link *link = find(process);
	if (!link)
		return false;
	uint32_t own = (uint32_t)getpid();
	link->shared->ptracer = own;
	agent_link_ring(link);
	for (int64_t deadline = clock_now() + STATE_TIMEOUT;
	     link->shared->ptracer == own && clock_now() < deadline && !process_has_exited(process);)
		futex_wait(&link->shared->ptracer, own, 20 * MILLISECOND);
	// A request that is left would be carried out for whoever has the pid by then.
	atomic_compare_exchange_strong(&link->shared->ptracer, &own, 0);
	return true;
}

static void command(struct agent_link *link, enum agent_command command)
{
	link->shared->command = command;
	agent_link_ring(link);
}

void agent_link_stop(struct agent_link *link)
{
	command(link, AGENT_STOP);
}

bool agent_link_is_recording(const struct agent_link *link)
{
	return link->shared->state == AGENT_RECORDING;
}

static void skip_messages(struct agent_link *link)
{
	link->read = link->shared->written;
	link->shared->read = link->read;
}

static struct error *await_recording(struct agent_link *link, const struct process *process, bool wanted)
{
	for (int64_t deadline = clock_now() + STATE_TIMEOUT;;) {
		uint32_t state = link->shared->state;
		if ((state == AGENT_RECORDING) == wanted)
			return NULL;
		if (process_has_exited(process))
			return process_error(process, 0, "recording");
		if (wanted && link->shared->command != AGENT_RECORD)
			return error_create(ERROR_NOMEM, "the agent in process %d found no room for its tables",
					    process->pid);
		if (clock_now() > deadline)
			return error_hint(
				error_create(ERROR_TIMEOUT, "the agent in process %d does not answer", process->pid),
				"If the process is stopped or in a debugger, let it run first.");
		if (!wanted)
			skip_messages(link);
		futex_wait(&link->shared->state, state, 20 * MILLISECOND);
	}
}

static void *beat(void *context)
{
	struct agent_link *link = context;
	while (!link->is_closing) {
		link->shared->heartbeat++;
		futex_wait(&link->is_closing, false, HEARTBEAT_INTERVAL);
	}
	return NULL;
}

struct error *agent_link_open(const struct process *process, uint32_t flags, struct agent_link **ret)
{
	AUTO(drop_link) struct agent_link *link = find(process);
	if (!link)
		return error_not_found("process %d has no agent", process->pid);
	if (flock(link->fd, LOCK_EX | LOCK_NB) < 0) {
		struct error *error = error_create(ERROR_OS, "another heapwhy is recording process %d", process->pid);
		error->os_code = EWOULDBLOCK;
		return error_hint(error, "End that one first, or ask its recording: it can be read while it grows.");
	}
	link->is_owner = true;
	// A recorder that died a moment ago leaves its session running.
	if (agent_link_is_recording(link)) {
		agent_link_stop(link);
		TRY(await_recording(link, process, false));
	}
	TRY(thread_start(&link->heart, beat, link));
	link->has_heart = true;
	skip_messages(link);
	link->shared->named = 0;
	link->shared->flags = flags;
	command(link, AGENT_RECORD);
	TRY(await_recording(link, process, true));
	*ret = TAKE(link);
	return NULL;
}

void agent_link_destroy(struct agent_link *link)
{
	if (!link)
		return;
	link->is_closing = true;
	futex_wake(&link->is_closing);
	if (link->has_heart)
		pthread_join(link->heart, NULL);
	if (link->is_owner) {
		skip_messages(link);
		agent_link_stop(link);
		flock(link->fd, LOCK_UN);
	}
	munmap(link->shared, sizeof(*link->shared));
	close(link->fd);
	free(link);
}

void agent_link_read(struct agent_link *link, int64_t wait, struct buffer *messages)
{
	if (wait > 0)
		futex_wait(&link->shared->written, link->read, wait);
	uint32_t written = link->shared->written;
	uint32_t size = MIN(written - link->read, AGENT_RING_SIZE), offset = link->read % AGENT_RING_SIZE;
	uint32_t first = MIN(size, AGENT_RING_SIZE - offset);
	messages->size = 0;
	buffer_append(messages, link->shared->ring + offset, first);
	buffer_append(messages, link->shared->ring, size - first);
	link->read += size;
	link->shared->read = link->read;
}

void agent_link_set_named(struct agent_link *link, uint32_t count)
{
	if (atomic_exchange(&link->shared->named, count) != count)
		futex_wake(&link->shared->named);
}

struct agent_lists agent_link_lists(const struct agent_link *link)
{
	const struct agent_shared *shared = link->shared;
	return (struct agent_lists){ shared->lists, shared->list_count, shared->lists_have_handles,
				     !shared->unsettled };
}
