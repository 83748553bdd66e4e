// Requests at work. Each runs on a thread of its own, so a slow one blocks no other. Equal requests share one job, its
// answer is kept for the next time, and a job that nobody asks about any more is given up.
// All but server_progress() is for the server's own thread.
#pragma once

#include "server/request.h"

struct job;
struct jobs;

/** A job that ends writes to the eventfd @doorbell. */
NEVER_NULL struct jobs *jobs_create(struct backend *backend, int doorbell);

/** False, with nothing freed, if a job is still at work a moment after it was told to give up. Accepts NULL. */
bool jobs_destroy(struct jobs *jobs);

/** The job that answers @request, which is left empty if a new job took it. It lasts until job_release(). */
NEVER_NULL struct job *jobs_ask(struct jobs *jobs, struct request *request);
void job_release(struct job *job);

/** Takes in the jobs that have ended, starts those that wait, and forgets old answers. */
void jobs_tend(struct jobs *jobs);

/** Whether it has ended. If so, it gives its JSON or else its error. */
bool job_take_answer(struct job *job, const struct buffer **json, const struct error **error);

/** What it is doing, to free(). */
NEVER_NULL char *job_progress(struct job *job);

/** From inside a backend's answer(): what it is doing now. */
void server_progress(const char *text);
