#include "cli/via/near.h"

#include <errno.h>
#include <stdatomic.h>

#include "cli/record_keys.h"
#include "cli/stop.h"
#include "cli/terminal.h"
#include "cli/via/connect.h"
#include "cli/via/inbox.h"

#define STOPS_THAT_HANG_UP 3
#define PROGRESS_INTERVAL (250 * MILLISECOND)

static const int relayed[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 };
static _Atomic unsigned unsent[NSIG];
static volatile sig_atomic_t stop_count, last_stop, is_from_terminal;

struct near {
	struct via_plan plan;
	struct transport transport;
	struct inbox files[VIA_MOST_FILES];
	struct outlet output, errors;
	bool has_keys, wants_input, has_sent_stop;
	int64_t drawn_at;
	bool has_exited;
	int exit_code, fatal_signal;
};

static void near_deinit(struct near *near)
{
	stop_end();
	transport_deinit(&near->transport);
	for (size_t i = 0; i < VIA_MOST_FILES; i++)
		inbox_deinit(&near->files[i]);
	outlet_deinit(&near->output);
	outlet_deinit(&near->errors);
	via_plan_deinit(&near->plan);
}

static void note_signal(int number, siginfo_t *info, void *context)
{
	(void)context;
	unsent[number]++;
	if (number == SIGUSR1 || number == SIGUSR2)
		return;
	is_from_terminal = info->si_code == SI_KERNEL;
	last_stop = number;
	stop_count++;
}

static void catch_signals(void)
{
	struct sigaction action = { .sa_sigaction = note_signal, .sa_flags = SA_SIGINFO | SA_RESTART }, before;
	for (size_t i = 0; i < ARRAY_LENGTH(relayed); i++)
		if (relayed[i] != SIGHUP || sigaction(SIGHUP, NULL, &before) < 0 || before.sa_handler != SIG_IGN)
			sigaction(relayed[i], &action, NULL);
}

static struct error *open_outputs(struct near *near, const struct arguments *arguments)
{
	const struct via_plan *plan = &near->plan;
	bool is_taken = false;
	for (size_t i = 0; i < plan->file_count; i++) {
		TRY(inbox_init(&near->files[i], &plan->files[i], plan->program));
		is_taken |= near->files[i].is_standard_output && plan->files[i].content != VIA_ANSWER;
	}
	int output = is_taken ? STDERR_FILENO : STDOUT_FILENO;
	near->output = (struct outlet){ output, "standard output", .is_raw = plan->shares_output && !isatty(output),
					.program = plan->program };
	near->errors =
		(struct outlet){ STDERR_FILENO, "standard error", .is_raw = arguments->launch && !isatty(STDERR_FILENO),
				 .program = plan->program };
	return NULL;
}

static void send_request(struct near *near)
{
	struct link *link = &near->transport.link;
	VEC_FOR_EACH (word, &near->plan.words)
		link_send(link, FRAME_WORD, *word, strlen(*word));
	for (size_t i = 0; i < near->plan.file_count; i++)
		link_send(link, FRAME_DIVERT, near->plan.files[i].far_path, strlen(near->plan.files[i].far_path));
	AUTO(buffer_deinit) struct buffer start = { 0 };
	buffer_append_u8(&start, (uint8_t)near->plan.flags);
	buffer_append_u64(&start, (uint64_t)near->transport.timeout);
	link_send(link, FRAME_START, start.data, start.size);
}

/** On a terminal, what is typed is either keys for us or lines for a launched program. */
static void begin_input(struct near *near)
{
	near->has_keys = near->plan.keys && isatty(STDIN_FILENO);
	near->wants_input = near->plan.takes_input && !near->has_keys;
	if (!near->plan.takes_input)
		link_send(&near->transport.link, FRAME_INPUT, NULL, 0);
	if (!near->has_keys)
		return;
	if (near->plan.keys == VIA_RECORD_KEYS)
		stop_ignore_enter();
	stop_begin(0, true);
	catch_signals(); // in place of stop.h's
}

static void send_byte(struct near *near, enum frame_kind kind, int value)
{
	link_send(&near->transport.link, kind, &(uint8_t){ (uint8_t)value }, 1);
}

static void send_signals_and_keys(struct near *near)
{
	bool is_run = near->plan.flags & VIA_OUTLIVES_LINK;
	if (near->has_keys && stop_wanted() && !near->has_sent_stop) {
		send_byte(near, is_run ? FRAME_KEY : FRAME_SIGNAL, is_run ? 'q' : SIGINT);
		near->has_sent_stop = true;
	}
	for (char key = 0; (key = stop_take_key());)
		unsent[SIGUSR1] += key == 's' && near->plan.keys == VIA_RECORD_KEYS;
	for (size_t i = 0; i < ARRAY_LENGTH(relayed); i++) {
		for (unsigned count = atomic_exchange(&unsent[relayed[i]], 0); count; count--) {
			// Keys are read there only until the first stop.
			bool is_key = is_run && relayed[i] == SIGINT && is_from_terminal && !near->has_sent_stop;
			send_byte(near, is_key ? FRAME_KEY : FRAME_SIGNAL, is_key ? RECORD_KEY_INTERRUPT : relayed[i]);
			near->has_sent_stop |= relayed[i] == SIGINT || relayed[i] == SIGTERM;
		}
	}
}

/** Our standard input, or -1 if it is not to be read now. A job in the background would be suspended for it. */
static int input_to_read(const struct near *near)
{
	return near->wants_input && !terminal_is_in_background(STDIN_FILENO) ? STDIN_FILENO : -1;
}

static void send_input(struct near *near)
{
	if (poll(&(struct pollfd){ input_to_read(near), POLLIN, 0 }, 1, 0) <= 0)
		return;
	static uint8_t bytes[LINK_CHUNK];
	ssize_t got = read(STDIN_FILENO, bytes, sizeof(bytes));
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	link_send(&near->transport.link, FRAME_INPUT, bytes, (size_t)MAX(got, 0));
	near->wants_input = false;
}

static struct error *obey(struct near *near, const struct link_frame *frame)
{
	size_t file = frame->kind == FRAME_PUBLISH && frame->size ? *frame->data : (size_t)frame->kind - FRAME_FILE;
	if (frame->kind == FRAME_OUTPUT) {
		outlet_put(&near->output, frame->data, frame->size);
	} else if (frame->kind == FRAME_ERRORS) {
		outlet_put(&near->errors, frame->data, frame->size);
	} else if (frame->kind == FRAME_INPUT_TAKEN) {
		near->wants_input = near->plan.takes_input && !near->has_keys;
	} else if (frame->kind == FRAME_EXIT && frame->size == 2) {
		near->has_exited = true;
		near->exit_code = frame->data[0];
		near->fatal_signal = frame->data[1];
	} else if (frame->kind == FRAME_PUBLISH && file < near->plan.file_count) {
		return inbox_publish(&near->files[file]);
	} else if (file < near->plan.file_count) {
		outlet_put(&near->files[file].outlet, frame->data, frame->size);
		near->files[file].size += frame->size;
	} else if (frame->kind != FRAME_ALIVE) {
		return error_corrupt("the connection carried bytes that heapwhy did not send");
	}
	return NULL;
}

/** Sets *@busy to a descriptor whose reader lags, or to -1. */
static struct error *flush(struct near *near, int *busy)
{
	*busy = -1;
	for (size_t i = 0; i < near->plan.file_count; i++) {
		TRY(outlet_flush(&near->files[i].outlet));
		*busy = outlet_is_busy(&near->files[i].outlet) ? near->files[i].outlet.fd : *busy;
	}
	error_discard(outlet_flush(&near->errors));
	AUTO(drop_error) struct error *error = outlet_flush(&near->output);
	if (error && error->os_code != EPIPE)
		return TAKE(error);
	// The command then does what it would do here when a reader such as `head` leaves.
	if (error)
		link_send(&near->transport.link, FRAME_CLOSE_OUTPUT, NULL, 0);
	*busy = outlet_is_busy(&near->output)   ? near->output.fd
		: outlet_is_busy(&near->errors) ? near->errors.fd
						: *busy;
	return NULL;
}

/** One at a time, so that the files and the two streams keep their order. */
static struct error *take_frames(struct near *near, int *busy)
{
	TRY(flush(near, busy));
	while (*busy < 0 && !near->has_exited) {
		struct link_frame frame;
		bool has_come = false;
		TRY(link_take(&near->transport.link, &frame, &has_come));
		if (!has_come)
			break;
		TRY(obey(near, &frame));
		TRY(flush(near, busy));
	}
	return NULL;
}

static void show_progress(struct near *near)
{
	if (!near->files[0].size || near->files[0].content == VIA_ANSWER || near->wants_input ||
	    near->output.is_in_line || near->errors.is_in_line || clock_now() - near->drawn_at < PROGRESS_INTERVAL)
		return;
	near->drawn_at = clock_now();
	const char *keys = near->plan.keys == VIA_RECORD_KEYS ? "s: snapshot  q: end  " : "q: end  ";
	terminal_progress("%sReceived %s", stop_has_keys() ? keys : "", text_bytes(near->files[0].size).text);
}

static struct error *relay(struct near *near)
{
	for (;;) {
		int busy = -1;
		TRY(take_frames(near, &busy));
		if (near->has_exited)
			return NULL;
		if (near->transport.link.has_ended && busy < 0)
			return error_not_found("the connection broke");
		if (stop_count >= STOPS_THAT_HANG_UP)
			return error_os(EINTR, "waiting for the other machine");
		send_signals_and_keys(near);
		send_input(near);
		link_keep_alive(&near->transport.link);
		show_progress(near);
		const struct pollfd others[] = { { busy, POLLOUT, 0 }, { input_to_read(near), POLLIN, 0 } };
		AUTO(drop_error) struct error *error = transport_step(&near->transport, others, ARRAY_LENGTH(others));
		// After its last frame the far end is silent, however long our own reader takes.
		if (error && busy < 0)
			return TAKE(error);
	}
}

static struct error *say_what_is_left(const struct near *near, struct error *error)
{
	const struct inbox *file = &near->files[0];
	AUTO(buffer_deinit) struct buffer hint = { 0 };
	if (file->is_published && !file->output.is_stream)
		buffer_printf(&hint, "%s holds what came until then. ", file->output.path);
	else if (near->plan.file_count && !file->output.is_stream)
		buffer_printf(&hint, "%s was not written. ", file->output.path);
	if (near->has_exited)
		buffer_append_text(&hint, "Look there for the cause, such as a memory limit.");
	else if (near->plan.flags & VIA_OUTLIVES_LINK)
		buffer_append_text(&hint, "The program runs on there: `heapwhy attach --via` records it again.");
	else
		buffer_append_text(&hint, "The heapwhy there ends by itself, so the command can be run again.");
	AUTO(drop_memory) char *first = TAKE(error->hint);
	return error_hint(error, "%s%s%s", first ?: "", first ? " " : "", buffer_text(&hint));
}

static struct error *finish(struct near *near, struct error *failure)
{
	struct outlet *streams[] = { &near->output, &near->errors };
	for (size_t i = 0; i < ARRAY_LENGTH(streams) && stop_count < STOPS_THAT_HANG_UP; i++) {
		outlet_end(streams[i]);
		error_discard(outlet_drain(streams[i]));
	}
	for (size_t i = 0; i < near->plan.file_count; i++) {
		AUTO(drop_error) struct error *error = inbox_finish(&near->files[i]);
		failure = failure ?: TAKE(error);
	}
	if (!failure && near->fatal_signal && near->fatal_signal != last_stop)
		failure = error_not_found("heapwhy was killed by signal %d on the other machine", near->fatal_signal);
	return failure ? say_what_is_left(near, failure) : NULL;
}

static struct error *run(const struct arguments *arguments, int *fatal_signal)
{
	AUTO(near_deinit) struct near near = { .transport = TRANSPORT_NONE };
	for (size_t i = 0; i < VIA_MOST_FILES; i++)
		near.files[i] = INBOX_NONE;
	TRY(via_plan_init(&near.plan, arguments));
	TRY(open_outputs(&near, arguments));
	catch_signals();
	TRY(via_connect(&near.transport, arguments, &stop_count));
	terminal_clear_progress();
	send_request(&near);
	begin_input(&near);
	TRY(finish(&near, relay(&near)));
	command_exit_code = near.exit_code;
	*fatal_signal = near.fatal_signal;
	return NULL;
}

struct error *via_run(const struct arguments *arguments)
{
	int fatal_signal = 0;
	TRY(run(arguments, &fatal_signal));
	// It would have ended us too, and a shell's loop goes by that.
	if (fatal_signal) {
		terminal_clear_progress();
		signal(fatal_signal, SIG_DFL);
		(void)raise(fatal_signal);
		command_exit_code = 128 + fatal_signal;
	}
	return NULL;
}
