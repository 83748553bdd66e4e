#include "cli/record_keys.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/clock.h"

#define TIME_TO_READ (300 * MILLISECOND)

static int terminal = -1; // a description of our own, which does not block
static int reads = -1;    // tells of reads from standard input, though not of ours
static bool is_listening, may_have_marked;
static volatile sig_atomic_t is_armed;
static struct termios usual_mode, our_mode;
static int64_t waiting_since;

static bool is_in_foreground(void)
{
	return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

static bool has_our_marks(const struct termios *mode)
{
	return mode->c_cc[VEOL] == 's' && mode->c_cc[VEOL2] == 'q';
}

/** Whatever else the child has changed stays. */
static void remove_marks(void)
{
	struct termios mode;
	if (!may_have_marked || !is_in_foreground() || tcgetattr(STDIN_FILENO, &mode) < 0 || !has_our_marks(&mode))
		return;
	mode.c_cc[VEOL] = usual_mode.c_cc[VEOL];
	mode.c_cc[VEOL2] = usual_mode.c_cc[VEOL2];
	tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

static bool someone_has_read(void)
{
	char events[4096];
	return read(reads, events, sizeof(events)) > 0;
}

/** A blocked reader holds the terminal's lock, which even a read of nothing needs. */
static bool someone_is_reading(void)
{
	char nothing = 0;
	return read(terminal, &nothing, 0) < 0 && errno == EAGAIN;
}

static bool arm(void)
{
	if (tcgetattr(terminal, &our_mode) < 0 || (our_mode.c_lflag & (ICANON | IEXTEN)) != (ICANON | IEXTEN))
		return false;
	if (!may_have_marked)
		usual_mode = our_mode;
	// Those were the shell's, while we were in the background.
	someone_has_read();
	our_mode.c_cc[VEOL] = 's';
	our_mode.c_cc[VEOL2] = 'q';
	waiting_since = 0;
	is_armed = may_have_marked = true;
	return tcsetattr(terminal, TCSANOW, &our_mode) == 0;
}

static bool modes_have_changed(void)
{
	struct termios mode;
	return tcgetattr(terminal, &mode) < 0 || mode.c_iflag != our_mode.c_iflag || mode.c_oflag != our_mode.c_oflag ||
	       mode.c_lflag != our_mode.c_lflag || !has_our_marks(&mode);
}

/** In line mode, only those of whole lines. */
static int bytes_waiting(void)
{
	int count = 0;
	return ioctl(terminal, FIONREAD, &count) == 0 ? count : 0;
}

static void set_local_flags(tcflag_t flags)
{
	struct termios mode = our_mode;
	mode.c_lflag = flags;
	tcsetattr(terminal, TCSANOW, &mode);
}

/** The s of "status" also ends a line. The rest of the word shows only outside line mode. */
static bool is_alone(void)
{
	set_local_flags(our_mode.c_lflag & ~(tcflag_t)ICANON);
	bool alone = bytes_waiting() == 1;
	set_local_flags(our_mode.c_lflag);
	return alone;
}

static void put_back(char byte)
{
	set_local_flags(our_mode.c_lflag & ~(tcflag_t)(ECHO | ECHONL));
	ioctl(terminal, TIOCSTI, &byte);
	set_local_flags(our_mode.c_lflag);
}

/** The kernel checks the permission before the address. */
static bool can_put_back(void)
{
	return ioctl(terminal, TIOCSTI, NULL) < 0 && errno == EFAULT;
}

/** Tells whether the terminal is still ours to listen to. */
static bool look_for_key(char *key)
{
	if (modes_have_changed() || someone_is_reading() || someone_has_read())
		return false;
	int waiting = bytes_waiting();
	if (waiting != 1)
		return !waiting && !waiting_since;
	waiting_since = waiting_since ?: clock_now();
	if (clock_now() - waiting_since < TIME_TO_READ)
		return true;
	waiting_since = 0;
	char byte = 0;
	if (!is_alone() || read(terminal, &byte, 1) != 1)
		return false;
	if (byte != 's' && byte != 'q') {
		put_back(byte);
		return false;
	}
	*key = byte;
	// What comes next should not start behind the key's echo.
	return !(our_mode.c_lflag & ECHO) || write(terminal, "\n", 1) == 1 || errno == EAGAIN;
}

void record_keys_begin(bool may_lose_enter)
{
	// This fails unless standard input is our controlling terminal.
	if (tcgetsid(STDIN_FILENO) != getsid(0))
		return;
	terminal = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (terminal < 0)
		return;
	reads = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	inotify_add_watch(reads, "/proc/self/fd/0", IN_ACCESS);
	is_listening = may_lose_enter || can_put_back();
	(void)atexit(remove_marks);
	if (is_listening && is_in_foreground() && !arm())
		record_keys_end();
}

char record_keys_take(void)
{
	char key = 0;
	if (!is_listening)
		remove_marks();
	else if (!is_in_foreground())
		is_armed = false;
	else if (is_armed ? !look_for_key(&key) : !arm())
		record_keys_end();
	return key;
}

bool record_keys_are_on(void)
{
	return is_listening && is_armed;
}

void record_keys_pause(void)
{
	is_armed = false;
	remove_marks();
}

void record_keys_end(void)
{
	is_listening = false;
	record_keys_pause();
	drop_fd(&terminal);
	drop_fd(&reads);
}
