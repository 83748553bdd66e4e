// Times and durations, all in nanoseconds.
#pragma once

#include <time.h>

#include "base/common.h"

#define MILLISECOND ((int64_t)1000000)
#define SECOND (1000 * MILLISECOND)

static inline int64_t clock_read(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/** For measuring and for deadlines. */
static inline int64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

/** Since 1970. */
static inline int64_t clock_wall(void)
{
	return clock_read(CLOCK_REALTIME);
}

static inline struct timespec clock_timespec(int64_t time)
{
	return (struct timespec){ .tv_sec = time / SECOND, .tv_nsec = time % SECOND };
}

/** May end early, on a signal. */
static inline void clock_sleep(int64_t duration)
{
	struct timespec span = clock_timespec(MAX(duration, 0));
	nanosleep(&span, NULL);
}
