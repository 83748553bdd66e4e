#include "cli/record_keys.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/clock.h"

#define LOOK_INTERVAL (200 * MILLISECOND)
#define TIME_TO_READ (300 * MILLISECOND)

static int terminal = -1; // a description of our own, which does not block
static int reads = -1;    // tells of reads from standard input, though not of ours
static int far_keys = -1;
static struct termios usual_mode;
static _Atomic bool knows_mode;
static int64_t looked_at, waiting_since;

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

static bool has_mode(tcflag_t without)
{
	struct termios mode;
	return tcgetattr(terminal, &mode) == 0 && mode.c_iflag == usual_mode.c_iflag &&
	       mode.c_oflag == usual_mode.c_oflag && mode.c_lflag == (usual_mode.c_lflag & ~without) &&
	       memcmp(mode.c_cc, usual_mode.c_cc, sizeof(mode.c_cc)) == 0;
}

/** Makes one request with the local flags in @without cleared. A change that the child makes meanwhile stays. */
static bool request_without(tcflag_t without, unsigned long request, void *argument)
{
	struct termios mode = usual_mode;
	mode.c_lflag &= ~without;
	if (!has_mode(0) || tcsetattr(terminal, TCSANOW, &mode) < 0)
		return false;
	bool done = ioctl(terminal, request, argument) == 0;
	return has_mode(without) && tcsetattr(terminal, TCSANOW, &usual_mode) == 0 && done;
}

/** Also an end of file, which leaving line mode would turn into a NUL. */
static bool has_whole_line(void)
{
	return poll(&(struct pollfd){ terminal, POLLIN, 0 }, 1, 0) != 0;
}

static bool take_byte(char *key)
{
	char byte = 0;
	if (read(terminal, &byte, 1) != 1)
		return false;
	if (byte != 's' && byte != 'q') {
		request_without(ECHO, TIOCSTI, &byte);
		return false;
	}
	*key = byte;
	// What comes next should not start behind the key's echo.
	return !(usual_mode.c_lflag & ECHO) || write(terminal, "\n", 1) == 1 || errno == EAGAIN;
}

/** Tells whether the terminal is still ours to listen to. */
static bool look_for_key(char *key)
{
	if (!has_mode(0) || someone_is_reading() || someone_has_read())
		return false;
	int64_t now = clock_now();
	if (waiting_since ? now - waiting_since < TIME_TO_READ : now - looked_at < LOOK_INTERVAL)
		return true;
	looked_at = now;
	// Counting makes a line of the bytes that it finds.
	int count = 0;
	if (has_whole_line() != (waiting_since != 0) || !request_without(ICANON, FIONREAD, &count) || count > 1)
		return false;
	if (!waiting_since) {
		waiting_since = count ? now : 0;
		return true;
	}
	waiting_since = 0;
	return take_byte(key);
}

/** The kernel checks the permission before the address. */
static bool can_put_back(void)
{
	return ioctl(terminal, TIOCSTI, NULL) < 0 && errno == EFAULT;
}

void record_keys_begin(bool may_lose_one)
{
	// This fails unless standard input is our controlling terminal.
	if (tcgetsid(STDIN_FILENO) != getsid(0))
		return;
	terminal = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (!may_lose_one && !can_put_back()) {
		record_keys_end();
		return;
	}
	reads = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	inotify_add_watch(reads, "/proc/self/fd/0", IN_ACCESS);
	record_keys_take();
}

void record_keys_take_from(int pipe)
{
	far_keys = pipe;
	fcntl(pipe, F_SETFL, O_NONBLOCK);
}

static char take_far_key(void)
{
	char key = 0;
	if (read(far_keys, &key, 1) != 1 || key != RECORD_KEY_INTERRUPT)
		return key;
	kill(0, SIGINT);
	return 0;
}

char record_keys_take(void)
{
	if (far_keys >= 0)
		return take_far_key();
	char key = 0;
	if (terminal < 0 || tcgetpgrp(terminal) != getpgrp()) {
		knows_mode = false;
		return key;
	}
	if (knows_mode) {
		if (!look_for_key(&key))
			record_keys_end();
		return key;
	}
	// In the background, the reads and the modes were the shell's.
	someone_has_read();
	waiting_since = 0;
	looked_at = clock_now();
	knows_mode = tcgetattr(terminal, &usual_mode) == 0 && (usual_mode.c_lflag & ICANON);
	if (!knows_mode)
		record_keys_end();
	return key;
}

void record_keys_forget(void)
{
	knows_mode = false;
}

bool record_keys_are_on(void)
{
	return terminal >= 0;
}

void record_keys_end(void)
{
	drop_fd(&terminal);
	drop_fd(&reads);
}
