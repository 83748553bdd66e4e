// The agent's thread: it begins and ends sessions as the recorder says, and reports in between.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "agent/blocks.h"
#include "agent/hooks.h"
#include "agent/ledger.h"
#include "agent/mappings.h"
#include "agent/runtime.h"
#include "agent/tables.h"
#include "agent/walker.h"

#define REPORT_MILLISECONDS 200
#define MOST_AWAITING_MILLISECONDS (5 * 60 * 1000)

struct switches switches;
struct session session;
struct tally tally;
struct agent_shared *shared;
_Atomic bool process_is_exiting;

// The runtime may start while a session begins or ends.
static struct lock changing;
static struct lock starting; // holds the thread back until the first session has begun
static bool is_in_session, has_runtime;

static void set_state(enum agent_state state)
{
	shared->state = state;
	futex_wake(&shared->state);
}

/** The runtime may run managed code on this thread, and stops such code with a signal. Other programs wait for it. */
static void admit_runtime_signal(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static void end_session(void)
{
	if (!lock_take(&changing))
		return;
	bool had_hooks = atomic_exchange(&switches.native, false);
	if (has_runtime) {
		admit_runtime_signal();
		runtime_silence();
	}
	if (had_hooks)
		patches_remove();
	walkers_await_return();
	runtime_end();
	blocks_end();
	mappings_end();
	ledgers_end();
	walkers_end();
	tables_end();
	is_in_session = false;
	lock_release(&changing);
}

static bool begin_session(uint32_t flags, bool from_start)
{
	if (!lock_take(&changing))
		return false;
	session = (struct session){ from_start && flags & AGENT_EXACT, from_start };
	tally = (struct tally){ .facts = (tally.facts & AGENT_HAS_RUNTIME) | (from_start ? AGENT_FROM_START : 0),
				.code_generation = tally.code_generation };
	report_begin();
	is_in_session = tables_begin() && walkers_begin() && ledgers_begin() && mappings_begin();
	if (is_in_session && flags & AGENT_NATIVE && hooks_resolve()) {
		operators_resolve();
		blocks_begin();
		switches.native = true;
		tally.facts |= AGENT_SEES_NATIVE;
		if (has_runtime || operators_exist())
			patches_apply();
	}
	if (is_in_session && has_runtime) {
		admit_runtime_signal();
		runtime_begin();
	}
	lock_release(&changing);
	if (!is_in_session)
		end_session();
	return is_in_session;
}

void agent_add_runtime(void)
{
	if (!lock_take(&changing))
		return;
	has_runtime = true;
	if (switches.native)
		patches_apply();
	if (is_in_session)
		runtime_begin();
	lock_release(&changing);
}

/** Only for .NET, whose diagnostics socket already lets the same user run any code in the process. */
static void admit_ptracer(void)
{
	uint32_t pid = shared->ptracer;
	if (!pid)
		return;
	if (runtime_is_connected() && pid <= INT32_MAX)
		SYSTEM_CALL(SYS_prctl, PR_SET_PTRACER, pid);
	atomic_compare_exchange_strong(&shared->ptracer, &pid, 0);
	futex_wake(&shared->ptracer);
}

/** Waits for the bell to differ from *@heard, and tells whether it did. */
static bool listen_for(uint32_t *heard, unsigned milliseconds)
{
	admit_ptracer();
	bool was_rung = futex_wait(&shared->bell, *heard, milliseconds);
	*heard = shared->bell;
	return was_rung;
}

/** Time is counted in waits that ran out, so that a process that was itself stopped does not blame the recorder. */
static unsigned wait_for_bell(uint32_t *heard)
{
	return listen_for(heard, REPORT_MILLISECONDS) ? 1 : REPORT_MILLISECONDS;
}

static bool await_recorder(void)
{
	uint32_t heard = shared->bell;
	for (unsigned waited = 0; waited < MOST_AWAITING_MILLISECONDS && shared->command == AGENT_NO_COMMAND;)
		waited += wait_for_bell(&heard);
	return shared->command == AGENT_RECORD;
}

static void record(void)
{
	set_state(AGENT_RECORDING);
	for (uint32_t heard = shared->bell; shared->command == AGENT_RECORD;) {
		if (switches.native && (!is_preloaded || operators_exist()) && !process_is_exiting)
			patches_apply();
		if (!report_send(process_is_exiting ? AGENT_IS_EXITING : 0) ||
		    !report_recorder_lives(wait_for_bell(&heard)))
			return;
	}
	report_send(AGENT_HAS_STOPPED);
}

/** A process without .NET cannot be attached to again, and is left without the thread. */
static void *serve(void *unused)
{
	SYSTEM_CALL(SYS_prctl, PR_SET_NAME, "heapwhy");
	if (lock_take(&starting))
		lock_release(&starting);
	do {
		for (uint32_t heard = shared->bell; shared->state == AGENT_IDLE && shared->command != AGENT_RECORD;)
			listen_for(&heard, 0);
		if (shared->state == AGENT_AWAITING ? await_recorder() : begin_session(shared->flags, false))
			record();
		if (is_in_session && !process_is_exiting)
			end_session();
		shared->command = AGENT_NO_COMMAND;
		set_state(AGENT_IDLE);
	} while (!process_is_exiting && runtime_is_connected());
	return unused;
}

/** The descriptor stays open, since that is how a recorder finds it. The pages are there from the start. */
static bool create_shared_memory(void)
{
	long fd = SYSTEM_CALL(SYS_memfd_create, AGENT_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return false;
	// Clear of the numbers that a program expects to be given first, or that a shell assigns.
	long moved = SYSTEM_CALL(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 200);
	if (moved >= 0) {
		SYSTEM_CALL(SYS_close, fd);
		fd = moved;
	}
	void *address = NULL;
	if (file_reserve(fd, sizeof(*shared)) &&
	    SYSTEM_CALL(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		address = pages_map(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd);
	if (!address) {
		SYSTEM_CALL(SYS_close, fd);
		return false;
	}
	shared = address;
	SYSTEM_CALL(SYS_madvise, shared, sizeof(*shared), MADV_DONTFORK);
	return true;
}

static bool start_thread(void)
{
	// The runtime needs these to turn the faults of managed code into exceptions.
	const int needed[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP };
	sigset_t blocked, before;
	sigfillset(&blocked);
	for (size_t i = 0; i < LENGTH(needed); i++)
		sigdelset(&blocked, needed[i]);
	pthread_t thread;
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	bool started = pthread_create(&thread, NULL, serve, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return started && pthread_detach(thread) == 0;
}

bool agent_start(int launch_flags)
{
	// Only anonymous memory can be wiped, and a library's zeroed data may begin in its file.
	if (shared ||
	    !pages_map(&switches, sizeof(switches), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		       -1) ||
	    SYSTEM_CALL(SYS_madvise, &switches, sizeof(switches), MADV_WIPEONFORK) < 0 || !create_shared_memory())
		return false;
	switches.is_original = true;
	native_rules_prepare();
	if (launch_flags < 0)
		return start_thread();

	// The thread first, so that what the C library allocates for it is not counted.
	shared->state = AGENT_AWAITING;
	bool started = lock_take(&starting) && start_thread() && begin_session((uint32_t)launch_flags, true);
	if (!started)
		shared->state = AGENT_IDLE;
	lock_release(&starting);
	return started;
}

void agent_ring_bell(void)
{
	shared->bell++;
	futex_wake(&shared->bell);
}
