// What the DAC answers, from the bytes on its socket to a snapshot's graph and threads, and to the names of code.
//
// A thread stands in for dac_host. The input is a list of records: the answers that it has, and the target's memory and
// threads. A question that has no record fails. The seeds are real answers, cut down to a few dozen objects.
#include <fcntl.h>
#include <sys/socket.h>

#include "base/fuzz.h"
#include "base/parallel.h"
#include "base/thread.h"
#include "clr/code_names.h"
#include "clr/dac_sandbox.h"
#include "clr/heap_reader.h"
#include "model/graph_builder.h"
#include "process/live_memory.h"

#define NO_PROCESS (1 << 23) // above all pids
#define MOST_ZEROS (64 * KIB)
#define MOST_RECORDS 2000
#define ASSEMBLY "src/symbols/fuzz/seeds/pe/awaits" // stands for any in /app

/** Below these, a record is the answer to that dac_operation. */
enum record_kind {
	RECORD_MEMORY = 128, // at the subject: as many zeros as the detail says, and then the bytes
	RECORD_THREAD,       // the subject is its id, and the bytes are its registers
};

enum ending {
	ENDING_ANSWERED,
	ENDING_FAILED,
	ENDING_READS, // each byte and dac_question asks for memory or registers; a later record has the answer
	ENDING_CRASH, // the bytes go to the socket as they are, and nothing follows
};

/** In the input: kind and ending as a byte each, the size in two, the question, and the bytes. */
struct record {
	uint8_t kind, ending;
	uint16_t size;
	struct dac_question question;
	const uint8_t *bytes;
};
DEFINE_VEC(record_vec, struct record);

static struct record_vec records;
static struct image image;
static struct runtime runtime;
static pthread_t host;
static int host_socket = -1;

static void say(const void *data, size_t size)
{
	send(host_socket, data, size, MSG_NOSIGNAL);
}

static bool hear(void *data, size_t size)
{
	return !size || recv(host_socket, data, size, MSG_WAITALL) == (ssize_t)size;
}

static void ask_for_reads(const struct record *record)
{
	static uint8_t reply[DAC_MAX_READ];
	struct reader r = reader_over(record->bytes, record->size);
	for (const uint8_t *read; (read = reader_bytes(&r, 1 + sizeof(struct dac_question)));) {
		uint64_t count = 0;
		say(&(struct dac_message){ *read % 2 ? DAC_MESSAGE_REGISTERS : DAC_MESSAGE_READ,
					   sizeof(struct dac_question) },
		    sizeof(struct dac_message));
		say(read + 1, sizeof(struct dac_question));
		if (hear(&count, sizeof(count)) && count > sizeof(reply))
			abort();
		hear(reply, count);
	}
}

/** False if it has crashed. */
static bool answer(uint32_t operation, struct dac_question question)
{
	VEC_FOR_EACH (record, &records) {
		if (record->kind != operation || record->question.subject != question.subject ||
		    record->question.detail != question.detail)
			continue;
		if (record->ending == ENDING_READS) {
			ask_for_reads(record);
			continue;
		}
		if (record->ending != ENDING_CRASH)
			say(&(struct dac_message){ DAC_MESSAGE_PART, record->size }, sizeof(struct dac_message));
		say(record->bytes, record->size);
		if (record->ending == ENDING_CRASH)
			return false;
		if (record->ending == ENDING_FAILED)
			break;
		say(&(struct dac_message){ DAC_MESSAGE_ANSWERED, 0 }, sizeof(struct dac_message));
		return true;
	}
	say(&(struct dac_message){ DAC_MESSAGE_FAILED, 0 }, sizeof(struct dac_message));
	return true;
}

static void *be_host(void *unused)
{
	static struct dac_question questions[DAC_MAX_QUESTIONS];
	bool is_alive = true;
	for (struct dac_request request; is_alive && hear(&request, sizeof(request));) {
		if (request.question_count > DAC_MAX_QUESTIONS)
			abort();
		is_alive = hear(questions, request.question_count * sizeof(*questions));
		for (uint32_t i = 0; is_alive && i < request.question_count; i++)
			is_alive = answer(request.operation, questions[i]);
	}
	// What the last bytes ask for is dropped, so that the reader gets to their end.
	shutdown(host_socket, SHUT_WR);
	while (recv(host_socket, questions, sizeof(questions), 0) > 0)
		;
	return unused;
}

static void await_host(void)
{
	if (host_socket >= 0)
		pthread_join(host, NULL);
	drop_fd(&host_socket);
}

static struct error *start_host(const struct dac_files *files, int socket, int log, pid_t *ret)
{
	(void)files, (void)log;
	await_host();
	host_socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
	*ret = NO_PROCESS;
	return thread_start(&host, be_host, NULL);
}
FUZZ_REPLACE(dac_sandbox_start, start_host);

static struct error *need_no_files(struct dac_files *files, const struct dac_search *search)
{
	(void)search;
	*files = DAC_FILES_NONE;
	files->dac_name = xstrdup("of the input");
	return NULL;
}
FUZZ_REPLACE(dac_files_init, need_no_files);

static int open_assembly(const struct target_files *files, const char *path)
{
	(void)files;
	return starts_with(path, "/app/") ? open(ASSEMBLY, O_RDONLY | O_CLOEXEC) : -1;
}
FUZZ_REPLACE(target_files_open, open_assembly);

static size_t read_nothing(struct memory *memory, uint64_t address, void *data, size_t size)
{
	(void)memory, (void)address, (void)data, (void)size;
	return 0;
}

static size_t read_as_running(struct memory *memory, uint64_t address, void *data, size_t size)
{
	(void)memory;
	return image_read_own(&image, address, data, size);
}

static struct error *run_from_image(struct live_memory *memory, const struct process *process)
{
	(void)process;
	memory->memory.read = read_as_running;
	return NULL;
}
FUZZ_REPLACE(live_memory_init, run_from_image);

static bool identify(const struct mappings *mappings, struct memory *memory, struct runtime *ret)
{
	(void)mappings, (void)memory;
	*ret = runtime;
	return true;
}
FUZZ_REPLACE(runtime_identify, identify);

static void add_memory(const struct record *record)
{
	static const uint8_t zeros[MOST_ZEROS];
	const struct extent *last = image.extents.count ? &image.extents.items[image.extents.count - 1] : NULL;
	uint64_t address = record->question.subject, count = record->question.detail % MOST_ZEROS;
	if (address >> 63 || (last && address < last->address + last->size))
		return;
	image_add(&image, (struct extent){ address, count, zeros });
	image_add(&image, (struct extent){ address + count, record->size, record->bytes });
}

static void add_thread(const struct record *record)
{
	struct thread *thread = thread_vec_push(&image.threads, (struct thread){ .id = record->question.subject });
	memcpy(&thread->registers, record->bytes, MIN(record->size, sizeof(thread->registers)));
}

static void read_records(struct reader *r)
{
	for (size_t count = 0; count < MOST_RECORDS; count++) {
		struct record record = { .kind = reader_u8(r) };
		record.ending = reader_u8(r) % (ENDING_CRASH + 1);
		record.size = reader_u16(r);
		reader_copy(r, &record.question, sizeof(record.question));
		record.bytes = reader_bytes(r, record.size);
		if (r->failed)
			return;
		if (record.kind == RECORD_MEMORY)
			add_memory(&record);
		else if (record.kind == RECORD_THREAD)
			add_thread(&record);
		else
			record_vec_push(&records, record);
	}
}

/** What a capture sends, the graph builder must accept. */
static struct error *capture(bool threads_only)
{
	AUTO(drop_dac) struct dac *dac = NULL;
	AUTO(runtime_state_deinit) struct runtime_state state = { .threads_only = threads_only };
	struct dac_gc_state gc;
	TRY(dac_create(&(struct dac_search){ .runtime = &runtime }, &image.memory, &dac));
	TRY(runtime_read_gc_state(dac, &gc));
	TRY(runtime_state_read_layout(&state, dac));
	for (enum state_part part = 0; part < STATE_PART_COUNT; part++)
		TRY(runtime_state_read_part(&state, part, dac, &image.memory));
	if (image.rest_is_running) {
		TRY(runtime_state_visit_new_threads(&state, dac, &image.memory));
		TRY(runtime_state_read_part(&state, STATE_THREADS, dac, &image.memory));
	}
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(PART_ALL);
	AUTO(drop_snapshot) struct snapshot *snapshot = snapshot_create();
	snapshot->process.name = string_pool_add(&snapshot->strings, "dotnet");
	const struct heap_input input = { .runtime = &runtime, .state = &state, .dac = dac, .image = &image };
	TRY(heap_read(&input, &builder.sink, snapshot));
	if (error_discard(graph_builder_finish(&builder)))
		abort();
	return NULL;
}

static int open_for_symbols(void *unused, const char *path)
{
	return open_assembly(unused, path);
}

/** As a recorder does, for all that there are answers about. */
static void name_code(void)
{
	AUTO(u64_vec_deinit) struct u64_vec returns = { 0 }, tables = { 0 };
	VEC_FOR_EACH (record, &records) {
		if (record->kind == DAC_METHOD)
			u64_vec_push(&returns, record->question.subject + 1);
		else if (record->kind == DAC_TYPE)
			u64_vec_push(&tables, record->question.subject);
	}
	AUTO(drop_symbols) struct symbols *symbols = symbols_create(open_for_symbols, NULL, NULL);
	AUTO(drop_memory) struct frame *frames = xcalloc(returns.count, sizeof(*frames));
	AUTO(drop_memory) const char **texts = xcalloc(returns.count + tables.count, sizeof(*texts));
	struct code_names *names = NULL;
	if (error_discard(code_names_create(&(struct process){ 0 }, NULL, symbols, &names)))
		return;
	error_discard(code_names_find_types(names, &tables, texts + returns.count));
	error_discard(code_names_refresh(names, true));
	error_discard(code_names_find_methods(names, &returns, frames, texts));
	code_names_destroy(names);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum {
		AS_CORE,
		AS_RUNNING,
		THREADS_ONLY,
		NAMES_ONLY,
		WAY_COUNT
	};
	static struct memory nothing = { read_nothing }, running = { read_as_running };
	parallel_limit_workers(1);
	struct reader r = reader_over(data, size);
	runtime = (struct runtime){ .form = RUNTIME_LIBRARY, .major = reader_u8(&r) };
	unsigned way = reader_u8(&r) % WAY_COUNT;
	image = image_make(way == AS_RUNNING ? &running : &nothing);
	image.rest_is_running = way == AS_RUNNING;
	read_records(&r);
	if (way == NAMES_ONLY)
		name_code();
	else
		error_discard(capture(way == THREADS_ONLY));
	await_host();
	image_deinit(&image);
	record_vec_deinit(&records);
	return 0;
}
