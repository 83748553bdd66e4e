#include "clr/dac.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/big_array.h"
#include "base/budget_guard.h"
#include "base/clock.h"
#include "base/file.h"
#include "clr/dac_sandbox.h"

#define DEFAULT_PATIENCE (30 * SECOND)
#define WAIT_SLICE (100 * MILLISECOND)
// CPU time without a word, on a question that takes microseconds.
#define SPIN_LIMIT (300 * MILLISECOND)
#define MOST_CRASHES_IN_A_BATCH 64
#define SMALL_ANSWER (4 * MIB)
#define INBOX_SIZE (64 * KIB)

struct dac {
	struct dac_files files;
	uint64_t runtime_base;
	struct dac_abilities abilities;
	struct memory *memory;
	const struct thread_vec *threads;

	int64_t deadline;
	int64_t patience; // for one answer
	int64_t waited;   // for the current answer; counted in slices, so that our own suspension does not count

	pid_t host; // 0 while there is none
	int socket, log;
	size_t lost_answers;
	bool watch_for_spin;
	bool crashed, spun; // what the last failure was
	struct buffer answer;
	struct reader unread; // of the inbox
	uint8_t inbox[INBOX_SIZE];
	struct {
		uint64_t count;
		uint8_t bytes[DAC_MAX_READ];
	} reply;
};

static int stop_host(struct dac *dac)
{
	int status = 0;
	if (dac->host) {
		kill(dac->host, SIGKILL);
		while (waitpid(dac->host, &status, 0) < 0 && errno == EINTR)
			;
	}
	dac->host = 0;
	dac->unread = reader_over(NULL, 0);
	drop_fd(&dac->socket);
	return status;
}

static struct error *with_hint(struct error *error)
{
	return error_hint(error, "Try again, or on a core from `createdump --full PID`. If the file is damaged, give "
				 "--dac a fresh libmscordaccore.so of the same build.");
}

static struct error *crash_error(struct dac *dac)
{
	int status = stop_host(dac);
	dac->crashed = true;
	char log[400] = "";
	file_read_at(dac->log, log, sizeof(log) - 1, 0);
	log[strcspn(log, "\n")] = 0;
	int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
	const char *cause = *log ? log : signal_number > 0 ? strsignal(signal_number) : "it exited";
	return with_hint(error_create(ERROR_OS, "the DAC %s crashed: %s", dac->files.dac_name, cause));
}

static struct error *nonsense_error(struct dac *dac)
{
	stop_host(dac);
	dac->crashed = true;
	return with_hint(error_corrupt("the DAC %s gave an answer that makes no sense", dac->files.dac_name));
}

/** *@since is 0 at the first call. */
static bool is_spinning(const struct dac *dac, int64_t *since)
{
	clockid_t clock;
	if (!dac->watch_for_spin || clock_getcpuclockid(dac->host, &clock) != 0)
		return false;
	int64_t used = clock_read(clock);
	*since = *since ? *since : used;
	return used - *since > SPIN_LIMIT;
}

static struct error *await_socket(struct dac *dac, short events)
{
	int64_t silent_since = 0;
	for (int ready = 0; ready <= 0;) {
		int64_t start = clock_now();
		int64_t left = dac->deadline ? dac->deadline - start : WAIT_SLICE;
		if (left <= 0 || dac->waited > dac->patience || dac->spun) {
			stop_host(dac);
			return error_hint(
				error_create(ERROR_TIMEOUT, "the DAC %s hangs: it gave no answer in %.3g s",
					     dac->files.dac_name, (double)dac->waited / SECOND),
				"Try again. On a very slow machine, set HEAPWHY_DAC_TIMEOUT to more seconds.");
		}
		struct pollfd socket = { .fd = dac->socket, .events = events };
		struct timespec slice = clock_timespec(MIN(left, WAIT_SLICE));
		ready = ppoll(&socket, 1, &slice, NULL);
		int64_t spent = clock_now() - start;
		dac->waited += MIN(spent, 2 * WAIT_SLICE);
		dac->spun = !ready && is_spinning(dac, &silent_since);
	}
	return NULL;
}

static struct error *send_bytes(struct dac *dac, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = send(dac->socket, (const uint8_t *)data + done, size - done, MSG_NOSIGNAL | MSG_DONTWAIT);
		if (put >= 0)
			done += (size_t)put;
		else if (errno == EAGAIN)
			TRY(await_socket(dac, POLLOUT));
		else
			return crash_error(dac);
	}
	return NULL;
}

static struct error *receive_bytes(struct dac *dac, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		if (!reader_left(&dac->unread)) {
			TRY(await_socket(dac, POLLIN));
			ssize_t got = recv(dac->socket, dac->inbox, sizeof(dac->inbox), MSG_DONTWAIT);
			if (got <= 0)
				return crash_error(dac);
			dac->unread = reader_over(dac->inbox, (size_t)got);
		}
		size_t count = MIN(size - done, reader_left(&dac->unread));
		reader_copy(&dac->unread, (uint8_t *)data + done, count);
		done += count;
	}
	return NULL;
}

static struct error *serve(struct dac *dac, const struct dac_message *message)
{
	struct dac_question wanted;
	if (message->size != sizeof(wanted))
		return nonsense_error(dac);
	TRY(receive_bytes(dac, &wanted, sizeof(wanted)));
	if (wanted.detail > DAC_MAX_READ)
		return nonsense_error(dac);
	dac->reply.count = 0;
	if (message->kind == DAC_MESSAGE_READ) {
		if (wanted.subject <= UINT64_MAX - wanted.detail)
			dac->reply.count =
				dac->memory->read(dac->memory, wanted.subject, dac->reply.bytes, wanted.detail);
	} else {
		const struct thread *thread = dac->threads ? thread_find(dac->threads, (uint32_t)wanted.subject) : NULL;
		if (thread) {
			dac->reply.count = sizeof(thread->registers);
			memcpy(dac->reply.bytes, &thread->registers, sizeof(thread->registers));
		}
	}
	return send_bytes(dac, &dac->reply, sizeof(dac->reply.count) + dac->reply.count);
}

/** A buffer grows by doubling, and its reader will make a copy. */
static struct error *check_room_for(struct dac *dac, const struct buffer *answer, size_t more)
{
	if (answer->size < SMALL_ANSWER || more < answer->capacity - answer->size ||
	    (answer->size < GIB && 3 * answer->size < big_array_room()))
		return NULL;
	stop_host(dac);
	return error_hint(error_create(ERROR_NOMEM,
				       "an answer of the DAC is over %d MiB, and there is no room for more",
				       (int)(answer->size / MIB)),
			  "Run heapwhy where it has more memory, such as outside the target's container.");
}

static struct error *receive_answer(struct dac *dac, struct buffer *answer, bool *succeeded)
{
	answer->size = 0;
	dac->waited = 0;
	for (;;) {
		struct dac_message message;
		TRY(receive_bytes(dac, &message, sizeof(message)));
		switch (message.kind) {
		case DAC_MESSAGE_PART:
			if (message.size > INBOX_SIZE)
				return nonsense_error(dac);
			TRY(check_room_for(dac, answer, message.size));
			TRY(receive_bytes(dac, buffer_reserve(answer, message.size), message.size));
			answer->size += message.size;
			break;
		case DAC_MESSAGE_READ:
		case DAC_MESSAGE_REGISTERS:
			TRY(serve(dac, &message));
			break;
		case DAC_MESSAGE_ANSWERED:
		case DAC_MESSAGE_FAILED:
			*succeeded = message.kind == DAC_MESSAGE_ANSWERED;
			return NULL;
		default:
			return nonsense_error(dac);
		}
	}
}

static struct error *send_request(struct dac *dac, enum dac_operation operation, const struct dac_question *questions,
				  size_t count)
{
	const struct dac_request request = { operation, (uint32_t)count };
	dac->crashed = dac->spun = false;
	dac->waited = 0;
	TRY(send_bytes(dac, &request, sizeof(request)));
	return send_bytes(dac, questions, count * sizeof(*questions));
}

static struct error *ensure_host(struct dac *dac)
{
	if (dac->host)
		return NULL;
	int ends[2];
	drop_fd(&dac->log);
	dac->log = memfd_create("dac_host log", MFD_CLOEXEC);
	if (dac->log < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_os(errno, "preparing a helper process");
	dac->socket = ends[0];
	struct error *error = dac_sandbox_start(&dac->files, ends[1], dac->log, &dac->host);
	close(ends[1]);
	TRY(error);

	bool opened = false;
	TRY(send_request(dac, DAC_OPEN, &(struct dac_question){ .subject = dac->runtime_base }, 1));
	TRY(receive_answer(dac, &dac->answer, &opened));
	struct reader answer = reader_over(dac->answer.data, dac->answer.size);
	if (opened && DAC_NEXT(&answer, &dac->abilities))
		return NULL;
	stop_host(dac);
	return with_hint(
		error_unsupported("the DAC %s cannot be used: %s", dac->files.dac_name, buffer_text(&dac->answer)));
}

struct error *dac_ask(struct dac *dac, enum dac_operation operation, const char *what, struct buffer *answer)
{
	bool succeeded = false;
	TRY(ensure_host(dac));
	TRY(send_request(dac, operation, &(struct dac_question){ 0 }, 1));
	TRY(receive_answer(dac, answer, &succeeded));
	return succeeded ? NULL : error_corrupt("the runtime's DAC cannot read %s", what);
}

/** Moves *@next past the questions that were answered, even if it then fails. */
static struct error *ask_batch(struct dac *dac, enum dac_operation operation, const struct question_vec *questions,
			       size_t *next, dac_answer_handler *handler, void *context)
{
	size_t end = MIN(questions->count, *next + DAC_MAX_QUESTIONS);
	TRY(send_request(dac, operation, questions->items + *next, end - *next));
	for (; *next < end; ++*next) {
		bool succeeded = false;
		TRY(receive_answer(dac, &dac->answer, &succeeded));
		struct reader answer = reader_over(dac->answer.data, dac->answer.size);
		handler(context, *next, &answer, succeeded);
	}
	return NULL;
}

struct error *dac_ask_each(struct dac *dac, enum dac_operation operation, const struct question_vec *questions,
			   dac_answer_handler *handler, void *context)
{
	unsigned crashes = 0;
	size_t repeated = SIZE_MAX;
	for (size_t next = 0; next < questions->count;) {
		TRY(budget_guard_check(budget_guard_current()));
		TRY(ensure_host(dac));
		dac->watch_for_spin = true;
		AUTO(drop_error) struct error *error = ask_batch(dac, operation, questions, &next, handler, context);
		dac->watch_for_spin = false;
		if (!error)
			continue;
		if ((!dac->crashed && !dac->spun) || ++crashes > MOST_CRASHES_IN_A_BATCH)
			return TAKE(error);
		// The runtime's lock-free tables are read by trying until they stand still, which a cached copy of one
		// that was growing never does; and a copy of a type that was being loaded can crash the DAC. A new host
		// has no such copy.
		if (repeated != next) {
			repeated = next;
			crashes -= dac->crashed;
			continue;
		}
		dac->lost_answers++;
		struct reader nothing = reader_over(NULL, 0);
		handler(context, next++, &nothing, false);
	}
	return NULL;
}

struct error *dac_look_at(struct dac *dac, struct memory *memory, const struct thread_vec *threads)
{
	dac->memory = memory;
	dac->threads = threads;
	return dac_ask(dac, DAC_FORGET, "anything", &dac->answer);
}

size_t dac_lost_answers(const struct dac *dac)
{
	return dac->lost_answers;
}

void dac_set_deadline(struct dac *dac, int64_t deadline)
{
	dac->deadline = deadline;
}

bool dac_has_statics_by_type(const struct dac *dac)
{
	return dac->abilities.statics_by_type;
}

const char *dac_read_name(struct reader *answer, struct buffer *text)
{
	size_t units = reader_checked_count(answer, reader_u32(answer), sizeof(uint16_t));
	text->size = 0;
	buffer_append_utf16(text, reader_bytes(answer, units * sizeof(uint16_t)), units);
	return buffer_text(text);
}

static int64_t patience(void)
{
	const char *setting = getenv("HEAPWHY_DAC_TIMEOUT");
	double seconds = setting ? strtod(setting, NULL) : 0;
	return seconds > 0 && seconds < 1e6 ? (int64_t)(seconds * SECOND) : DEFAULT_PATIENCE;
}

struct error *dac_create(const struct dac_search *search, struct memory *memory, struct dac **ret)
{
	AUTO(drop_dac) struct dac *dac = xcalloc(1, sizeof(*dac));
	dac->socket = dac->log = -1;
	dac->runtime_base = search->runtime->base;
	dac->memory = memory;
	dac->patience = patience();
	TRY(dac_files_init(&dac->files, search));
	TRY(ensure_host(dac));
	*ret = TAKE(dac);
	return NULL;
}

void dac_destroy(struct dac *dac)
{
	if (!dac)
		return;
	stop_host(dac);
	drop_fd(&dac->log);
	dac_files_deinit(&dac->files);
	buffer_deinit(&dac->answer);
	free(dac);
}
