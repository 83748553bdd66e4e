// The three moments at which a thread of the target waits for the recorder. Each wait has a limit.
#include <signal.h>

#include "agent/runtime.h"
#include "agent/tables.h"

#define MOST_MILLISECONDS 5000
#define MOST_NAMING_MILLISECONDS 500
#define SLICE_MILLISECONDS 50

static const int faults[] = { SIGSEGV, SIGBUS, SIGILL, SIGABRT };

// Several threads may wait at once, and only the first sees the program's own handlers.
static struct lock catching;
static unsigned catcher_count;
static struct sigaction before[LENGTH(faults)];

static void wait_while(enum agent_state state)
{
	for (unsigned waited = 0; waited < MOST_MILLISECONDS && shared->state == state; waited += SLICE_MILLISECONDS)
		futex_wait(&shared->state, state, SLICE_MILLISECONDS);
}

void agent_await_recorder(void)
{
	wait_while(AGENT_AWAITING);
}

static void park(int signal)
{
	(void)signal;
	for (_Atomic uint32_t never = 0;;)
		futex_wait(&never, 0, 0);
}

/**
 * While an exit is held up, other threads run on into what has been torn down, where they would have been gone by then.
 * A thread that faults meanwhile just stops, so that the process still ends as it meant to.
 */
static void catch_faults(bool begins)
{
	const struct sigaction parking = { .sa_handler = park, .sa_flags = SA_ONSTACK };
	if (!lock_take(&catching))
		return;
	if (begins ? catcher_count++ == 0 : --catcher_count == 0)
		for (size_t i = 0; i < LENGTH(faults); i++)
			sigaction(faults[i], begins ? &parking : &before[i], begins ? &before[i] : NULL);
	lock_release(&catching);
}

void agent_await_names(void)
{
	uint32_t frame = atomic_exchange(&tally.newest_native_frame, FRAME_UNKNOWN);
	if (frame == FRAME_UNKNOWN || shared->state != AGENT_RECORDING || shared->named > frame)
		return;
	bool is_ending = runtime_has_shut_down();
	if (is_ending)
		catch_faults(true);
	agent_ring_bell();
	for (unsigned waited = 0, named; waited < MOST_NAMING_MILLISECONDS && (named = shared->named) <= frame;
	     waited += SLICE_MILLISECONDS)
		futex_wait(&shared->named, named, SLICE_MILLISECONDS);
	if (is_ending)
		catch_faults(false);
}

void agent_say_farewell(void)
{
	if (!switches.is_original || shared->state != AGENT_RECORDING)
		return;
	catch_faults(true);
	process_is_exiting = true;
	runtime_disconnect();
	agent_ring_bell();
	wait_while(AGENT_RECORDING);
	catch_faults(false);
}
