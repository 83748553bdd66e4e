#include "cli/via/far.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/file_name.h"
#include "base/output_file.h"
#include "base/reader.h"
#include "base/vec.h"
#include "cli/record_keys.h"
#include "cli/terminal.h"
#include "cli/via/executable.h"
#include "cli/via/link.h"
#include "query/text.h"

#define TIME_TO_ASK (60 * SECOND)

enum channel {
	// From the command:
	CHANNEL_OUTPUT,
	CHANNEL_ERRORS,
	CHANNEL_PUBLISHED,
	CHANNEL_FILE,
	// To it:
	CHANNEL_INPUT = CHANNEL_FILE + VIA_MOST_FILES,
	CHANNEL_KEYS,
	CHANNEL_COUNT,
};

DEFINE_VEC(word_vec, char *);

// Static, since the command goes on using the words.
static struct {
	struct link link;
	struct word_vec words, files;
	unsigned flags;
	int64_t timeout;
	int ours[CHANNEL_COUNT];
	struct buffer input;
	pid_t command; // 0 once it has been reaped
	int status;
} far;

static volatile sig_atomic_t is_told_to_end;

static void note_end(int number)
{
	(void)number;
	is_told_to_end = true;
}

static bool is_link_lost(void)
{
	return far.link.has_ended || far.link.silence > far.timeout || is_told_to_end;
}

static struct error *read_request(void)
{
	static const char greeting[] = "\n" VIA_MARKER VIA_GREETING "\n";
	buffer_append_text(&far.link.out, greeting);
	for (;;) {
		struct link_frame frame;
		bool has_come = false;
		TRY(link_take(&far.link, &frame, &has_come));
		if (!has_come && is_link_lost())
			return error_hint(error_not_found("no command came"), "This option is for --via alone.");
		if (!has_come) {
			link_step(&far.link, NULL, 0);
		} else if (frame.kind == FRAME_WORD) {
			word_vec_push(&far.words, xstrndup((const char *)frame.data, frame.size));
		} else if (frame.kind == FRAME_DIVERT && far.files.count < VIA_MOST_FILES) {
			word_vec_push(&far.files, xstrndup((const char *)frame.data, frame.size));
		} else if (frame.kind == FRAME_START) {
			struct reader reader = reader_over(frame.data, frame.size);
			far.flags = reader_u8(&reader);
			far.timeout = (int64_t)reader_u64(&reader);
			word_vec_push(&far.words, NULL);
			return NULL;
		}
	}
}

static void become_command(int *theirs)
{
	// A transport that ends its process group must not take a launched program along.
	setsid();
	if (!(far.flags & VIA_OUTLIVES_LINK))
		prctl(PR_SET_PDEATHSIG, SIGTERM);
	link_deinit(&far.link);
	for (size_t i = 0; i < CHANNEL_COUNT; i++)
		drop_fd(&far.ours[i]);
	static const enum channel standard[] = { CHANNEL_INPUT, CHANNEL_OUTPUT, CHANNEL_ERRORS };
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		dup2(theirs[standard[fd]], fd);
		drop_fd(&theirs[standard[fd]]);
	}
	for (size_t i = 0; i < far.files.count; i++)
		output_file_divert(far.files.items[i], theirs[CHANNEL_FILE + i], theirs[CHANNEL_PUBLISHED]);
	record_keys_take_from(theirs[CHANNEL_KEYS]);
	if (!(far.flags & VIA_KEEPS_CACHE))
		cache_folder_forgo();
	if (far.flags & VIA_ASKS_AGAIN)
		text_program = VIA_PLACEHOLDER;
}

static struct error *start_command(void)
{
	int theirs[CHANNEL_COUNT];
	for (size_t i = 0; i < CHANNEL_COUNT; i++) {
		int ends[2];
		if (pipe2(ends, O_CLOEXEC) < 0)
			return error_os(errno, "starting the command");
		far.ours[i] = ends[i >= CHANNEL_INPUT];
		theirs[i] = ends[i < CHANNEL_INPUT];
		fcntl(far.ours[i], F_SETFL, O_NONBLOCK);
	}
	// A snapshot may be asked for before the command listens. It unblocks the signal when it does.
	sigset_t snapshot;
	sigemptyset(&snapshot);
	sigaddset(&snapshot, SIGUSR1);
	sigprocmask(SIG_SETMASK, &snapshot, NULL);
	signal(SIGCHLD, SIG_DFL);
	far.command = fork();
	if (far.command < 0)
		return error_os(errno, "starting the command");
	if (!far.command)
		become_command(theirs);
	for (size_t i = 0; far.command && i < CHANNEL_COUNT; i++)
		drop_fd(&theirs[i]);
	return NULL;
}

static void obey(const struct link_frame *frame)
{
	if (frame->kind == FRAME_INPUT && frame->size)
		buffer_append(&far.input, frame->data, frame->size);
	else if (frame->kind == FRAME_INPUT)
		drop_fd(&far.ours[CHANNEL_INPUT]);
	else if (frame->kind == FRAME_SIGNAL && frame->size && far.command)
		kill(far.command, *frame->data);
	else if (frame->kind == FRAME_KEY)
		(void)!write(far.ours[CHANNEL_KEYS], frame->data, frame->size);
	else if (frame->kind == FRAME_CLOSE_OUTPUT)
		drop_fd(&far.ours[CHANNEL_OUTPUT]);
}

static void take_frames(void)
{
	struct link_frame frame;
	for (bool has_come = true; has_come;) {
		far.link.has_ended |= error_discard(link_take(&far.link, &frame, &has_come));
		if (has_come)
			obey(&frame);
	}
}

static void pass_input(void)
{
	if (!far.input.size)
		return;
	ssize_t put = write(far.ours[CHANNEL_INPUT], far.input.data, far.input.size);
	if (put < 0 && errno != EAGAIN && errno != EINTR)
		far.input.size = 0; // nobody reads it, so no more is asked for
	if (put <= 0)
		return;
	far.input.size -= (size_t)put;
	memmove(far.input.data, far.input.data + put, far.input.size);
	if (!far.input.size)
		link_send(&far.link, FRAME_INPUT_TAKEN, NULL, 0);
}

/** All that the pipe holds at this moment. */
static void empty_channel(enum channel channel, struct buffer *into)
{
	into->size = 0;
	int waiting = 0;
	if (ioctl(far.ours[channel], FIONREAD, &waiting) < 0)
		return;
	size_t wanted = MAX((size_t)waiting, 1);
	ssize_t got = read(far.ours[channel], buffer_reserve(into, wanted), wanted);
	if (!got)
		drop_fd(&far.ours[channel]);
	into->size = (size_t)MAX(got, 0);
}

static void send_all(enum frame_kind kind, const struct buffer *bytes, size_t step)
{
	for (size_t at = 0; at < bytes->size; at += step)
		link_send(&far.link, kind, bytes->data + at, MIN(step, bytes->size - at));
}

/** Text is read first and sent last. So a line such as `snapshot 1` never arrives before what it announces. */
static void pass_output(void)
{
	static struct buffer taken[CHANNEL_INPUT];
	for (enum channel channel = 0; channel < CHANNEL_INPUT; channel++)
		empty_channel(channel, &taken[channel]);
	for (unsigned i = 0; i < VIA_MOST_FILES; i++)
		send_all(FRAME_FILE + i, &taken[CHANNEL_FILE + i], LINK_CHUNK);
	send_all(FRAME_PUBLISH, &taken[CHANNEL_PUBLISHED], 1);
	send_all(FRAME_OUTPUT, &taken[CHANNEL_OUTPUT], LINK_CHUNK);
	send_all(FRAME_ERRORS, &taken[CHANNEL_ERRORS], LINK_CHUNK);
}

static bool command_has_ended(void)
{
	if (far.command && waitpid(far.command, &far.status, WNOHANG) != 0)
		far.command = 0;
	return !far.command;
}

/** Tells whether the link lasted to the command's end. */
static bool relay(void)
{
	for (take_frames(); !command_has_ended(); take_frames()) {
		if (is_link_lost())
			return false;
		// A slow link holds the command up, as a slow disk would.
		bool has_room = link_unsent(&far.link) < LINK_MOST_FRAME;
		struct pollfd pipes[CHANNEL_INPUT + 1];
		for (size_t i = 0; i < CHANNEL_INPUT; i++)
			pipes[i] = (struct pollfd){ has_room ? far.ours[i] : -1, POLLIN, 0 };
		pipes[CHANNEL_INPUT] = (struct pollfd){ far.input.size ? far.ours[CHANNEL_INPUT] : -1, POLLOUT, 0 };
		link_keep_alive(&far.link);
		link_step(&far.link, pipes, ARRAY_LENGTH(pipes));
		pass_input();
		if (has_room)
			pass_output();
	}
	return true;
}

/** The near end hangs up first, since some transports drop what is under way when their command exits. */
static void report_exit(void)
{
	pass_output();
	uint8_t end[] = { WIFEXITED(far.status) ? WEXITSTATUS(far.status) : 0,
			  WIFSIGNALED(far.status) ? WTERMSIG(far.status) : 0 };
	link_send(&far.link, FRAME_EXIT, end, sizeof(end));
	for (; !is_link_lost(); take_frames())
		link_step(&far.link, NULL, 0);
}

/** Whatever still runs must meet neither a full or broken pipe nor the end of its input. */
static void see_out(void)
{
	link_deinit(&far.link);
	close(STDERR_FILENO);
	for (size_t i = CHANNEL_PUBLISHED; i < CHANNEL_INPUT; i++)
		drop_fd(&far.ours[i]);
	if (far.command && !(far.flags & VIA_OUTLIVES_LINK))
		kill(far.command, SIGTERM);
	AUTO(buffer_deinit) struct buffer dropped = { 0 };
	for (bool has_left = false;;) {
		empty_channel(CHANNEL_OUTPUT, &dropped);
		empty_channel(CHANNEL_ERRORS, &dropped);
		struct pollfd pipes[] = { { far.ours[CHANNEL_OUTPUT], POLLIN, 0 },
					  { far.ours[CHANNEL_ERRORS], POLLIN, 0 } };
		if (command_has_ended() && pipes[0].fd < 0 && pipes[1].fd < 0)
			return;
		// The transport's session lasts as long as this process.
		if (!has_left && (far.flags & VIA_OUTLIVES_LINK)) {
			if (fork() > 0)
				return;
			setsid();
			has_left = true;
		}
		poll(pipes, ARRAY_LENGTH(pipes), LINK_STEP / MILLISECOND);
	}
}

void via_serve_if_asked(int *argc, char ***argv)
{
	if (*argc != 2 || strcmp((*argv)[1], VIA_FAR_END_OPTION) != 0)
		return;
	if (strcmp(**argv, VIA_EXECUTABLE_PATH) == 0)
		close(VIA_EXECUTABLE_FD);
	prctl(PR_SET_NAME, "heapwhy");
	far.timeout = TIME_TO_ASK;
	link_init(&far.link, STDIN_FILENO, STDOUT_FILENO);
	struct error *error = read_request() ?: start_command();
	if (error) {
		terminal_print_error(error);
		_exit(EXIT_FAILURE);
	}
	if (!far.command) {
		*argc = (int)far.words.count - 1;
		*argv = far.words.items;
		return;
	}
	static const int endings[] = { SIGHUP, SIGINT, SIGTERM };
	for (size_t i = 0; i < ARRAY_LENGTH(endings); i++)
		signal(endings[i], note_end);
	if (relay())
		report_exit();
	see_out();
	_exit(EXIT_SUCCESS);
}
