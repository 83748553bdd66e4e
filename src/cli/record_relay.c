#include "cli/record_relay.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "cli/record_keys.h"
#include "cli/record_screen.h"

#define NO_CHILD_YET 0
#define CHILD_IS_GONE (-1)
#define STOPS_THAT_END_US 3

static pid_t owner;
static _Atomic pid_t receiver;
static _Atomic unsigned stop_count;
static _Atomic bool kept[NSIG];

/** A terminal signals its whole foreground group, but tells only the session's leader that it has hung up. */
static bool has_reached(pid_t child, int number, const siginfo_t *info)
{
	if (info->si_code != SI_KERNEL)
		return info->si_pid == child || info->si_pid == owner;
	return getpgid(child) == getpgrp() && !((number == SIGHUP || number == SIGCONT) && getsid(0) == owner);
}

static bool has_ended(pid_t child)
{
	siginfo_t state = { 0 };
	return child == CHILD_IS_GONE ||
	       (child && (waitid(P_PID, (id_t)child, &state, WEXITED | WNOHANG | WNOWAIT) < 0 || state.si_pid));
}

/** Suspends or ends heapwhy, as @number would have without a handler. */
static void obey(int number)
{
	record_screen_remove();
	record_keys_forget();
	struct sigaction ours;
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &ours);
	(void)raise(number);
	sigaction(number, &ours, NULL);
}

static void relay(int number, siginfo_t *info, void *context)
{
	(void)context;
	// The helpers of a snapshot are forks of heapwhy, and have this handler too.
	if (getpid() != owner)
		return;
	int saved_errno = errno;
	pid_t child = receiver;
	if (child == NO_CHILD_YET)
		kept[number] = true;
	else if (child != CHILD_IS_GONE && !has_reached(child, number, info))
		kill(child, number);
	bool is_stop = number == SIGINT || number == SIGTERM;
	// With the child gone, only a reader that takes no more of the recording can hold us up.
	if (number == SIGTSTP || (is_stop && ++stop_count >= STOPS_THAT_END_US && has_ended(child)))
		obey(number);
	errno = saved_errno;
}

static void take_over(int number)
{
	struct sigaction before;
	// Without job control, nobody would continue us.
	if (number == SIGTSTP && sigaction(number, NULL, &before) == 0 && before.sa_handler == SIG_IGN)
		return;
	sigaction(number,
		  &(struct sigaction){ .sa_sigaction = relay, .sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER }, NULL);
	sigset_t one;
	sigemptyset(&one);
	sigaddset(&one, number);
	pthread_sigmask(SIG_UNBLOCK, &one, NULL);
}

void record_relay_begin(void)
{
	static const int signals[] = { SIGHUP,  SIGINT,   SIGQUIT, SIGTERM, SIGUSR2, SIGALRM,   SIGTSTP, SIGCONT,
				       SIGABRT, SIGWINCH, SIGURG,  SIGPWR,  SIGIO,   SIGVTALRM, SIGPROF };
	owner = getpid();
	for (size_t i = 0; i < ARRAY_LENGTH(signals); i++)
		take_over(signals[i]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		take_over(number);
}

void record_relay_to(pid_t child)
{
	receiver = child;
	for (int number = 1; number < NSIG; number++)
		if (atomic_exchange(&kept[number], false) && number != SIGTSTP)
			kill(child, number);
}

bool record_relay_saw_stop(void)
{
	return stop_count > 0;
}

void record_relay_end(void)
{
	receiver = CHILD_IS_GONE;
}
