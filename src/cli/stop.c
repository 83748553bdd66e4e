#include "cli/stop.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <termios.h>

#include "base/clock.h"
#include "cli/terminal.h"

#define SIGNALS_THAT_END_US 3

volatile sig_atomic_t stop_interrupt;

static volatile sig_atomic_t signal_count, begun, continued, keys_are_raw;
static const char *volatile farewell;
static struct termios usual_mode;
static int64_t deadline;
static bool wants_keys, ignores_enter, stop_key_seen;
static char other_keys[64]; // a queue, as a string

/** A job in the background would be suspended for touching the terminal. */
static bool owns_terminal(void)
{
	return !terminal_is_in_background(STDIN_FILENO);
}

static void restore_terminal(void)
{
	const char *sequence = farewell;
	farewell = NULL;
	if (sequence && write(STDOUT_FILENO, sequence, strlen(sequence)) < 0)
		errno = 0; // the terminal is gone
	if (keys_are_raw && owns_terminal())
		tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
	keys_are_raw = false;
}

/** Does what signal @number would have done without us. It returns only after a suspension. */
static void pass_on(int number)
{
	int saved_errno = errno;
	restore_terminal();
	struct sigaction ours;
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &ours);
	(void)raise(number);
	sigaction(number, &ours, NULL);
	continued = true;
	errno = saved_errno;
}

static void count_signal(int number)
{
	if (++signal_count >= SIGNALS_THAT_END_US)
		pass_on(number);
	stop_interrupt = signal_count > begun;
}

/** A handler that a command has set stays. */
static void handle(int number, void (*handler)(int), bool even_if_ignored)
{
	struct sigaction before;
	if (sigaction(number, NULL, &before) == 0 && (even_if_ignored || before.sa_handler == SIG_DFL))
		sigaction(number, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART | SA_NODEFER },
			  NULL);
}

void stop_catch_signals(void)
{
	// A script's background job starts with SIGINT ignored, and the script still expects `kill -INT` to work.
	handle(SIGINT, count_signal, true);
	handle(SIGTERM, count_signal, true);
	handle(SIGHUP, count_signal, false);
}

static void guard_terminal(void)
{
	static const int signals[] = { SIGQUIT, SIGTSTP, SIGABRT, SIGSEGV, SIGBUS, SIGILL,
				       SIGFPE,  SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU };
	static bool guarded;
	if (guarded)
		return;
	guarded = true;
	for (size_t i = 0; i < ARRAY_LENGTH(signals); i++)
		handle(signals[i], pass_on, false);
	(void)atexit(restore_terminal);
}

static void make_keys_raw(void)
{
	if (!wants_keys || keys_are_raw || !owns_terminal() || tcgetattr(STDIN_FILENO, &usual_mode) < 0)
		return;
	guard_terminal();
	struct termios mode = usual_mode;
	mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	mode.c_cc[VMIN] = 0;
	mode.c_cc[VTIME] = 0;
	keys_are_raw = true;
	tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

void stop_begin(int64_t duration, bool keys)
{
	stop_catch_signals();
	begun = 1;
	stop_interrupt = signal_count > begun;
	deadline = duration ? clock_now() + duration : 0;
	wants_keys = keys && isatty(STDIN_FILENO);
	make_keys_raw();
}

void stop_ignore_enter(void)
{
	ignores_enter = true;
}

/** Takes one key from the text at *@at. Those that a terminal sends as sequences become their equals in less(1). */
static char decode_key(const char **at)
{
	static const struct {
		const char *sequence;
		char key;
	} keys[] = { { "\033[A", 'k' }, { "\033OA", 'k' },  { "\033[B", 'j' },
		     { "\033OB", 'j' }, { "\033[5~", 'b' }, { "\033[6~", ' ' } };
	for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
		if (starts_with(*at, keys[i].sequence)) {
			*at += strlen(keys[i].sequence);
			return keys[i].key;
		}
	}
	char key = *(*at)++;
	// F2 ends in a Q.
	if (key == '\033')
		*at += strlen(*at);
	return (char)tolower((unsigned char)key);
}

static void read_keys(void)
{
	make_keys_raw();
	char typed[sizeof(other_keys)] = "";
	struct pollfd input = { STDIN_FILENO, POLLIN, 0 };
	if (!keys_are_raw || !owns_terminal() || poll(&input, 1, 0) <= 0 ||
	    read(input.fd, typed, sizeof(typed) - 1) <= 0)
		return;
	for (const char *at = typed; *at;) {
		char key = decode_key(&at);
		size_t count = strlen(other_keys);
		if (key == 'q' || (!ignores_enter && (key == '\n' || key == '\r')))
			stop_key_seen = true;
		else if (count + 1 < sizeof(other_keys))
			other_keys[count] = key;
	}
}

bool stop_wanted(void)
{
	read_keys();
	return signal_count || stop_key_seen || (deadline && clock_now() >= deadline);
}

bool stop_has_keys(void)
{
	return keys_are_raw;
}

char stop_take_key(void)
{
	char key = other_keys[0];
	memmove(other_keys, other_keys + 1, sizeof(other_keys) - 1);
	return key;
}

void stop_set_farewell(const char *sequence)
{
	guard_terminal();
	farewell = sequence;
}

bool stop_take_continued(void)
{
	bool was = continued;
	continued = false;
	return was;
}

void stop_end(void)
{
	wants_keys = false;
	restore_terminal();
}
