#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/budget_guard.h"

struct loop {
	parallel_task *task;
	void *context;
	size_t count;
	struct budget_guard *guard;
	atomic_size_t next_index;
	atomic_uint next_worker;
	_Atomic(struct error *) error;
};

static unsigned worker_count;

unsigned parallel_workers(void)
{
	if (!worker_count) {
		cpu_set_t cpus;
		int allowed = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : PARALLEL_MAX_WORKERS;
		worker_count = (unsigned)MIN(allowed, PARALLEL_MAX_WORKERS);
	}
	return worker_count;
}

void parallel_limit_workers(unsigned most)
{
	worker_count = MAX(MIN(parallel_workers(), most), 1);
}

static void *work(void *argument)
{
	struct loop *loop = argument;
	unsigned worker = atomic_fetch_add(&loop->next_worker, 1);
	while (!atomic_load(&loop->error)) {
		// Before an index is taken, since the tasks of later ones may wait for it.
		struct error *error = budget_guard_check(loop->guard);
		if (!error) {
			size_t index = atomic_fetch_add(&loop->next_index, 1);
			if (index >= loop->count)
				break;
			error = loop->task(loop->context, worker, index);
		}
		struct error *none = NULL;
		if (error && !atomic_compare_exchange_strong(&loop->error, &none, error))
			error_destroy(error);
	}
	return NULL;
}

struct error *parallel_for(size_t count, parallel_task *task, void *context)
{
	struct loop loop = { .task = task, .context = context, .count = count, .guard = budget_guard_current() };
	pthread_t helpers[PARALLEL_MAX_WORKERS];
	size_t wanted = MIN(parallel_workers(), count);
	size_t started = 0;
	// A thread that cannot be had, as under a pids limit, only makes the loop slower.
	while (started + 1 < wanted && pthread_create(&helpers[started], NULL, work, &loop) == 0)
		started++;
	work(&loop);
	while (started)
		pthread_join(helpers[--started], NULL);
	return atomic_load(&loop.error);
}
