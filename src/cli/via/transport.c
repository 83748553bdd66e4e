#include "cli/via/transport.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/short_text.h"
#include "cli/terminal.h"

#define TIME_TO_END (2 * SECOND)
#define MOST_OTHERS 3

static int spawn(pid_t *pid, char *line, const int *streams)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
	signal(SIGCHLD, SIG_DFL);
	int code = posix_spawn(pid, "/bin/sh", &actions, &attributes, (char *[]){ "sh", "-c", line, NULL }, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return code;
}

struct error *transport_start(struct transport *transport, const char *command, const char *words, int64_t timeout)
{
	int input[2] = { -1, -1 }, output[2] = { -1, -1 }, errors[2] = { -1, -1 };
	int code = pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC) || pipe2(errors, O_CLOEXEC) ? errno : 0;
	int streams[] = { input[0], output[1], errors[1] };
	link_init(&transport->link, output[0], input[1]);
	transport->timeout = timeout;
	transport->errors = errors[0];
	fcntl(transport->errors, F_SETFL, O_NONBLOCK);
	transport->complaints = (struct outlet){ .fd = STDERR_FILENO, .name = "standard error" };
	AUTO(drop_memory) char *line = xasprintf("%s %s", command, words);
	code = code ?: spawn(&transport->child.pid, line, streams);
	for (size_t i = 0; i < ARRAY_LENGTH(streams); i++)
		drop_fd(&streams[i]);
	return code ? error_hint(error_os(code, "starting the --via command"), "It is run by /bin/sh.") : NULL;
}

static bool pass_complaints(struct transport *transport)
{
	char text[4096];
	ssize_t got = read(transport->errors, text, sizeof(text));
	if (!got)
		drop_fd(&transport->errors);
	outlet_put(&transport->complaints, text, (size_t)MAX(got, 0));
	error_discard(outlet_drain(&transport->complaints));
	return got > 0;
}

static void give_terminal(int terminal, pid_t group)
{
	sigset_t one, before;
	sigemptyset(&one);
	sigaddset(&one, SIGTTOU);
	sigprocmask(SIG_BLOCK, &one, &before);
	tcsetpgrp(terminal, group);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

/** The kernel stops a group that touches the terminal from the background. */
static void lend_terminal_if_wanted(struct transport *transport)
{
	pid_t pid = transport->child.pid;
	siginfo_t stop = { 0 };
	if (waitid(P_PID, (id_t)pid, &stop, WSTOPPED | WNOHANG | WNOWAIT) < 0 || !stop.si_pid ||
	    stop.si_status == SIGSTOP)
		return;
	if (transport->lent_terminal < 0) {
		AUTO(drop_fd) int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
		terminal_clear_progress();
		// If we are in the background too, this suspends us until `fg`.
		if (tcsetpgrp(terminal, pid) < 0)
			return;
		transport->lent_terminal = take_fd(&terminal);
	}
	kill(-pid, SIGCONT);
}

void transport_take_terminal_back(struct transport *transport)
{
	if (transport->lent_terminal >= 0 && tcgetpgrp(transport->lent_terminal) == transport->child.pid)
		give_terminal(transport->lent_terminal, getpgrp());
	drop_fd(&transport->lent_terminal);
}

struct error *transport_step(struct transport *transport, const struct pollfd *others, size_t count)
{
	struct pollfd all[1 + MOST_OTHERS] = { { transport->errors, POLLIN, 0 } };
	for (size_t i = 0; i < count; i++)
		all[1 + i] = others[i];
	link_step(&transport->link, all, 1 + count);
	if (all[0].revents)
		pass_complaints(transport);
	lend_terminal_if_wanted(transport);
	// Someone is looking for a password.
	if (transport->lent_terminal >= 0)
		transport->link.silence = 0;
	if (transport->link.silence <= transport->timeout)
		return NULL;
	transport->is_hopeless = true;
	return error_create(ERROR_TIMEOUT, "the other machine has not answered for %s (--via-timeout)",
			    text_duration(transport->timeout).text);
}

void transport_hang_up(struct transport *transport)
{
	link_deinit(&transport->link);
	if (transport->child.pid && !child_wait(&transport->child, transport->is_hopeless ? 0 : TIME_TO_END)) {
		// Never SIGKILL: behind a command such as nsenter, the far end is in this group and may be clearing up.
		kill(-transport->child.pid, SIGTERM);
		kill(-transport->child.pid, SIGCONT);
		child_wait(&transport->child, TIME_TO_END);
	}
	transport_take_terminal_back(transport);
	transport->child.pid = 0;
	for (size_t turn = 0; turn < LINK_CHUNK / KIB && transport->errors >= 0 && pass_complaints(transport);)
		turn++;
	drop_fd(&transport->errors);
	outlet_end(&transport->complaints);
	if (transport->complaints.is_in_line)
		outlet_put(&transport->complaints, "\n", 1);
	error_discard(outlet_drain(&transport->complaints));
}

void transport_deinit(struct transport *transport)
{
	transport_hang_up(transport);
	outlet_deinit(&transport->complaints);
}
