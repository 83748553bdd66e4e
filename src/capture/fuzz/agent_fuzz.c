// The memory that an agent shares with its recorder, from the ring to the ticks of a recording.
//
// This process holds the memfd, in place of a target. The input is a list of steps, each a byte, a size in two bytes,
// and that many bytes. The seeds are what real agents sent.
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/fuzz.h"
#include "base/reader.h"
#include "base/thread.h"
#include "capture/recorder/agent_feed.h"
#include "capture/recorder/agent_objects.h"
#include "clr/code_names.h"
#include "clr/runtime.h"
#include "formats/recording_writer.h"
#include "process/pagemap.h"
#include "symbols/native.h"

#define MEMORY_AT 0x10000
#define MOST_STEPS 200

enum step {
	STEP_SEND,      // the bytes go into the ring
	STEP_TICK,      // the bytes, if any, are the target's /proc/PID/maps from now on
	STEP_SNAPSHOT,  // the bytes are the target's memory at MEMORY_AT
	STEP_OVERWRITE, // the bytes replace the agent's part of the header
	STEP_COUNT,
};

static struct agent_shared *shared;
static struct reader maps, target_memory;

static struct error *read_maps(const struct process *process, const char *name, struct buffer *text)
{
	(void)process, (void)name;
	text->size = 0;
	buffer_append(text, maps.data, maps.size);
	return NULL;
}
FUZZ_REPLACE(process_read_file, read_maps);

static struct error *refresh_mappings(struct process *process)
{
	AUTO(drop_memory) char *lines = xstrndup(maps.size ? (const char *)maps.data : "", maps.size);
	mappings_parse(&process->mappings, lines);
	return NULL;
}
FUZZ_REPLACE(process_refresh_mappings, refresh_mappings);

static struct error *know_no_pages(const struct process *process, struct pagemap **ret)
{
	(void)process, (void)ret;
	return error_not_found("it has none");
}
FUZZ_REPLACE(pagemap_open, know_no_pages);

static enum runtime_form have_runtime(const struct process *process)
{
	(void)process;
	return RUNTIME_LIBRARY;
}
FUZZ_REPLACE(runtime_form_of, have_runtime);

// Names come from the DAC and from ELF files, which have fuzzers of their own. Here an address picks one of a few.

static struct frame frame_at(uint64_t address)
{
	static const char *const functions[] = { NULL, "Shop.Main", "Shop.Add", "IL_STUB_PInvoke", "malloc" };
	return (struct frame){ functions[address % ARRAY_LENGTH(functions)], "Shop", "Shop.cs", address % 16, false };
}

static void find_native(struct native_symbols *symbols, const struct native_place *place, struct frame_vec *frames)
{
	(void)symbols;
	for (uint64_t inlined = 0; inlined <= place->offset % 2; inlined++)
		frame_vec_push(frames, frame_at(place->offset + inlined));
}
FUZZ_REPLACE(native_symbols_find, find_native);

static struct error *need_no_dac(const struct process *process, const char *dac_path, struct symbols *symbols,
				 struct code_names **ret)
{
	(void)process, (void)dac_path, (void)symbols, (void)ret;
	return NULL;
}
FUZZ_REPLACE(code_names_create, need_no_dac);

static struct error *refresh_names(struct code_names *names, bool was_unloaded)
{
	(void)names;
	return was_unloaded ? error_corrupt("the DAC crashed") : NULL;
}
FUZZ_REPLACE(code_names_refresh, refresh_names);

static struct error *find_methods(struct code_names *names, const struct u64_vec *return_addresses,
				  struct frame *frames, const char **other_lines)
{
	(void)names, (void)other_lines;
	VEC_FOR_EACH (address, return_addresses)
		*frames++ = frame_at(*address);
	return NULL;
}
FUZZ_REPLACE(code_names_find_methods, find_methods);

static struct error *find_types(struct code_names *names, const struct u64_vec *method_tables, const char **types)
{
	(void)names;
	VEC_FOR_EACH (table, method_tables)
		*types++ = frame_at(*table).function;
	return NULL;
}
FUZZ_REPLACE(code_names_find_types, find_types);

static void create_shared(void)
{
	int fd = memfd_create(AGENT_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (ftruncate(fd, sizeof(*shared)) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
		abort();
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static void *begin_session(void *unused)
{
	while (!shared->bell)
		syscall(SYS_futex, &shared->bell, FUTEX_WAIT, 0, NULL);
	shared->state = AGENT_RECORDING;
	syscall(SYS_futex, &shared->state, FUTEX_WAKE, 1);
	return unused;
}

static struct agent_link *open_link(const struct process *process, uint32_t written)
{
	if (!shared)
		create_shared();
	memset(shared, 0, sizeof(*shared));
	shared->written = written;
	pthread_t agent;
	struct agent_link *link = NULL;
	if (error_discard(thread_start(&agent, begin_session, NULL)) ||
	    error_discard(agent_link_open(process, AGENT_NATIVE, &link)))
		abort();
	pthread_join(agent, NULL);
	return link;
}

static void send_bytes(struct reader bytes)
{
	uint32_t written = shared->written;
	for (size_t i = 0; i < bytes.size; i++)
		shared->ring[written++ % AGENT_RING_SIZE] = bytes.data[i];
	shared->written = written;
}

static size_t read_target(struct memory *memory, uint64_t address, void *data, size_t size)
{
	(void)memory;
	struct reader r = target_memory;
	reader_seek(&r, address - MEMORY_AT);
	size = MIN(size, reader_left(&r));
	reader_copy(&r, data, size);
	return size;
}

static void take_snapshot(struct agent_feed *feed)
{
	AUTO(agent_objects_deinit) struct agent_objects objects = agent_objects_make(agent_feed_link(feed));
	struct object_tags *tags = &objects.tags;
	bool is_good_moment;
	if (error_discard(tags->read(tags, &(struct memory){ read_target }, &is_good_moment)))
		abort();
	for (size_t i = 0; i < tags->count; i++)
		agent_feed_stack_of(feed, tags->list[i].stack);
}

static void put_tick(struct agent_feed *feed, struct activity *activity, struct tick_sink *sink, int64_t time,
		     bool is_last)
{
	AUTO(tick_deinit) struct tick tick = { .time = time };
	agent_feed_hurry(feed);
	agent_feed_report(feed, &tick, is_last);
	if (error_discard(sink->put(sink, activity, &tick)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader r = reader_over(data, size);
	AUTO(drop_process) struct process *process = NULL;
	if (error_discard(process_open(getpid(), &process)))
		abort();
	maps = reader_over(NULL, 0);
	const struct recorder_options options = { 0 };
	struct activity *activity = activity_create(&(struct process_identity){ 1, 1, "input", "" });
	struct agent_feed *feed = agent_feed_create(open_link(process, reader_u32(&r)), process, &options, activity);
	AUTO(drop_fd) int file = fuzz_file_create(NULL, 0);
	struct recording_writer *writer = recording_writer_create(file, "output");

	for (int64_t count = 1; count < MOST_STEPS && reader_left(&r); count++) {
		enum step step = reader_u8(&r) % STEP_COUNT;
		size_t length = reader_u16(&r);
		if (r.failed)
			break;
		length = MIN(length, reader_left(&r));
		struct reader bytes = reader_over(reader_bytes(&r, length), length);
		if (step == STEP_SEND) {
			send_bytes(bytes);
		} else if (step == STEP_TICK) {
			maps = length ? bytes : maps;
			put_tick(feed, activity, recording_writer_ticks(writer), count * SECOND, false);
		} else if (step == STEP_SNAPSHOT) {
			target_memory = bytes;
			take_snapshot(feed);
		} else {
			size_t start = offsetof(struct agent_shared, state), end = offsetof(struct agent_shared, ring);
			reader_copy(&bytes, (uint8_t *)shared + start, MIN(length, end - start));
		}
		agent_feed_poll(feed);
	}
	agent_feed_stop(feed, 0);
	put_tick(feed, activity, recording_writer_ticks(writer), MOST_STEPS * SECOND, true);
	recording_writer_destroy(writer);
	agent_feed_destroy(feed);
	activity_destroy(activity);
	return 0;
}
