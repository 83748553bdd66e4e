#include "server/jobs.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/budget_guard.h"
#include "base/clock.h"
#include "base/thread.h"

#define MOST_AT_WORK 8
#define MOST_KEPT 256
#define MOST_KEPT_BYTES (64 * MIB)
#define PATIENCE (2 * SECOND) // a page that still waits asks again at once
#define TIME_TO_GIVE_UP SECOND

enum job_state {
	JOB_QUEUED,
	JOB_AT_WORK,
	JOB_ENDED,
};

struct job {
	struct jobs *jobs;
	struct request request;
	char *key, *version;
	enum job_state state;
	unsigned holders;
	int64_t released_at;
	bool was_taken;
	pthread_t thread;

	// Shared with its thread:
	struct budget_guard guard;
	atomic_bool is_given_up, has_answer;
	pthread_mutex_t lock; // for `progress`
	char *progress;
	struct buffer json;
	struct error *error;
};
DEFINE_VEC(job_vec, struct job *);

struct jobs {
	struct backend *backend;
	int doorbell;
	struct job_vec list; // the one that was asked for last is last
};

static _Thread_local struct job *own_job;

struct jobs *jobs_create(struct backend *backend, int doorbell)
{
	struct jobs *jobs = xcalloc(1, sizeof(*jobs));
	*jobs = (struct jobs){ .backend = backend, .doorbell = doorbell };
	return jobs;
}

static struct job *take_out(struct jobs *jobs, size_t index)
{
	struct job **place = &jobs->list.items[index], *job = *place;
	memmove(place, place + 1, (--jobs->list.count - index) * sizeof(struct job *));
	return job;
}

static void job_destroy(struct job *job)
{
	request_deinit(&job->request);
	free(job->key);
	free(job->version);
	free(job->progress);
	buffer_deinit(&job->json);
	error_destroy(job->error);
	free(job);
}

static struct error *check_still_wanted(struct budget_guard *guard)
{
	bool is_given_up = CONTAINER_OF(guard, struct job, guard)->is_given_up;
	return is_given_up ? error_create(ERROR_TIMEOUT, "the answer is no longer wanted") : NULL;
}

static void *work(void *context)
{
	struct job *job = own_job = context;
	struct backend *backend = job->jobs->backend;
	budget_guard_set(&job->guard);
	job->error = backend->answer(backend, &job->request, &job->json);
	job->has_answer = true;
	eventfd_write(job->jobs->doorbell, 1);
	return NULL;
}

/** One at work may have begun before the file grew. Beginning again each time would never end. */
static bool job_serves(const struct job *job, const char *version)
{
	if (job->is_given_up)
		return false;
	if (job->state != JOB_ENDED)
		return true;
	bool is_current = version && job->version && strcmp(version, job->version) == 0;
	bool is_awaited = !job->was_taken && clock_now() - job->released_at < PATIENCE;
	return is_awaited || (is_current && !job->error);
}

struct job *jobs_ask(struct jobs *jobs, struct request *request)
{
	AUTO(drop_memory) char *key = request_key(request);
	AUTO(drop_memory) char *version = jobs->backend->version(jobs->backend, request);
	struct job *job = NULL;
	for (size_t i = jobs->list.count; !job && i--;)
		if (strcmp(jobs->list.items[i]->key, key) == 0 && job_serves(jobs->list.items[i], version))
			job = take_out(jobs, i);
	if (!job) {
		job = xcalloc(1, sizeof(*job));
		*job = (struct job){ jobs,
				     *request,
				     TAKE(key),
				     TAKE(version),
				     .guard = { check_still_wanted },
				     .lock = PTHREAD_MUTEX_INITIALIZER };
		*request = (struct request){ 0 };
	}
	job->holders++;
	job_vec_push(&jobs->list, job);
	return job;
}

void job_release(struct job *job)
{
	job->holders--;
	job->released_at = clock_now();
}

/** Gives the number that are still at work. */
static size_t take_in_ended(struct jobs *jobs)
{
	size_t at_work = 0;
	VEC_FOR_EACH (place, &jobs->list) {
		struct job *job = *place;
		if (job->state == JOB_AT_WORK && job->has_answer) {
			pthread_join(job->thread, NULL);
			job->state = JOB_ENDED;
		}
		if (job->state != JOB_ENDED && !job->holders && clock_now() - job->released_at > PATIENCE)
			job->is_given_up = true;
		at_work += job->state == JOB_AT_WORK;
	}
	return at_work;
}

static void forget_old(struct jobs *jobs)
{
	size_t kept = 0;
	uint64_t bytes = 0;
	for (size_t i = jobs->list.count; i--;) {
		struct job *job = jobs->list.items[i];
		if (job->holders || job->state == JOB_AT_WORK)
			continue;
		bool is_awaited = !job->was_taken && clock_now() - job->released_at <= PATIENCE;
		bool fits = kept < MOST_KEPT && bytes + job->json.size <= MOST_KEPT_BYTES;
		if (job->is_given_up || !(is_awaited || (fits && job->version && !job->error))) {
			job_destroy(take_out(jobs, i));
			continue;
		}
		kept++;
		bytes += job->json.size;
	}
}

void jobs_tend(struct jobs *jobs)
{
	size_t at_work = take_in_ended(jobs);
	forget_old(jobs);
	VEC_FOR_EACH (place, &jobs->list) {
		struct job *job = *place;
		if (job->state != JOB_QUEUED || at_work >= MOST_AT_WORK)
			continue;
		struct error *error = thread_start(&job->thread, work, job);
		job->state = error ? JOB_ENDED : JOB_AT_WORK;
		if (error)
			job->error = error;
		at_work += !error;
	}
}

bool jobs_destroy(struct jobs *jobs)
{
	if (!jobs)
		return true;
	VEC_FOR_EACH (job, &jobs->list)
		(*job)->is_given_up = true;
	for (int64_t began = clock_now(); take_in_ended(jobs); clock_sleep(10 * MILLISECOND))
		if (clock_now() - began > TIME_TO_GIVE_UP)
			return false;
	VEC_FOR_EACH (job, &jobs->list)
		job_destroy(*job);
	job_vec_deinit(&jobs->list);
	free(jobs);
	return true;
}

bool job_take_answer(struct job *job, const struct buffer **json, const struct error **error)
{
	if (job->state != JOB_ENDED)
		return false;
	*json = &job->json;
	*error = job->error;
	job->was_taken = true;
	return true;
}

char *job_progress(struct job *job)
{
	pthread_mutex_lock(&job->lock);
	char *text = xstrdup(job->progress ?: job->state == JOB_QUEUED ? "Waiting for other questions" : "Working");
	pthread_mutex_unlock(&job->lock);
	return text;
}

void server_progress(const char *text)
{
	if (!own_job)
		return;
	pthread_mutex_lock(&own_job->lock);
	free(own_job->progress);
	own_job->progress = xstrdup(text);
	pthread_mutex_unlock(&own_job->lock);
}
