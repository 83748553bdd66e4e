// The mmap account: against a model of a few hundred pages, and on real mappings of this process and of a child.
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file_name.h"
#include "capture/recorder/mapping_tracker.h"
#include "capture/recorder/range_map.h"
#include "synthetic.h"

#define PAGE ((uint64_t)getpagesize())
#define MOST_SITES 256
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/** A tracker, and the sums of the ticks that it has reported. */
static struct watch {
	struct process *process;
	struct activity *activity;
	struct mapping_tracker *tracker;
	struct tick tick;
	int64_t sums[MOST_SITES][MEASURE_COUNT]; // the PEAK measures are those of the last tick alone
} watch;

static void watch_process(pid_t pid)
{
	assert_ok(process_open(pid, &watch.process));
	watch.activity = activity_create(&(struct process_identity){ .name = "", .runtime = "" });
	watch.tracker = mapping_tracker_create(watch.process, watch.activity, false);
}

static int watch_self(void **state)
{
	(void)state;
	watch_process(getpid());
	return 0;
}

static int stop_watching(void **state)
{
	(void)state;
	mapping_tracker_destroy(watch.tracker);
	activity_destroy(watch.activity);
	process_destroy(watch.process);
	tick_deinit(&watch.tick);
	memset(&watch, 0, sizeof(watch));
	return 0;
}

static void report(void)
{
	tick_deinit(&watch.tick);
	mapping_tracker_report(watch.tracker, &watch.tick);
	for (size_t site = 0; site < MOST_SITES; site++)
		watch.sums[site][MEASURE_PEAK_BYTES] = watch.sums[site][MEASURE_PEAK_COUNT] = 0;
	VEC_FOR_EACH (change, &watch.tick.changes) {
		assert_in_range(change->site, 0, MOST_SITES - 1);
		for (size_t i = 0; i < MEASURE_COUNT; i++)
			watch.sums[change->site][i] += change->values[i];
	}
}

static void read_and_report(void)
{
	mapping_tracker_read(watch.tracker, true);
	report();
}

static uint32_t site_below(uint32_t caller, const char *name)
{
	return activity_add_site(watch.activity, ACCOUNT_MMAP, activity_add_named_frame(watch.activity, caller, name),
				 "");
}

static uint32_t site(const char *name)
{
	return site_below(STACK_NONE, name);
}

static uint32_t file_site(const char *name)
{
	return site_below(activity_add_named_frame(watch.activity, STACK_NONE, FRAME_FILES), name);
}

static void tell(enum mapping_call_kind kind, const void *address, uint64_t size, int protection, const char *name)
{
	mapping_tracker_add(watch.tracker, &(struct mapping_call){ kind, (uintptr_t)address, size,
								   protection != PROT_NONE, site(name) });
}

/** Without a @name, the tracker is not told. */
static char *map(void *address, uint64_t pages, int protection, int flags, int fd, const char *name)
{
	char *memory = mmap(address, pages * PAGE, protection, flags | (address ? MAP_FIXED : 0), fd, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
	if (name)
		tell(MAPPING_MAP, memory, pages * PAGE, protection, name);
	return memory;
}

static void protect(char *memory, uint64_t pages, int protection, const char *name)
{
	assert_int_equal(mprotect(memory, pages * PAGE, protection), 0);
	if (name)
		tell(MAPPING_PROTECT, memory, pages * PAGE, protection, name);
}

static void write_pages(char *memory, uint64_t pages)
{
	memset(memory, 1, pages * PAGE);
}

static void read_pages(const volatile char *memory, uint64_t pages)
{
	for (uint64_t i = 0; i < pages; i++)
		(void)memory[i * PAGE];
}

static int make_memfd(const char *name, uint64_t pages)
{
	int fd = memfd_create(name, MFD_CLOEXEC);
	assert_int_equal(ftruncate(fd, (off_t)(pages * PAGE)), 0);
	return fd;
}

#define assert_pages(site, measure, pages) assert_int_equal(watch.sums[site][MEASURE_##measure], (pages)*PAGE)
#define assert_count(site, measure, count) assert_int_equal(watch.sums[site][MEASURE_##measure], (count)*COUNT_ONE)

#define MODEL_PAGES 400

static void range_map_agrees_with_an_array(void **state)
{
	(void)state;
	AUTO(range_map_deinit) struct range_map ranges = { 0 };
	uint32_t owners[MODEL_PAGES] = { 0 };
	uint64_t seed = 1;
	for (uint32_t step = 1; step < 20000; step++) {
		uint64_t start = random_below(&seed, MODEL_PAGES);
		uint64_t length = 1 + random_below(&seed, step % 50 ? 6 : 100);
		uint64_t end = MIN(start + length, MODEL_PAGES);
		for (struct range part; range_map_take(&ranges, start, end, &part);) {
			assert_true(start <= part.start && part.start < part.end && part.end <= end);
			assert_int_equal(part.tag, ~part.owner);
			for (uint64_t i = part.start; i < part.end; i++) {
				assert_int_equal(owners[i], part.owner);
				owners[i] = 0;
			}
		}
		if (random_below(&seed, 3)) {
			range_map_add(&ranges, (struct range){ start, end, step, ~step });
			for (uint64_t i = start; i < end; i++)
				owners[i] = step;
		}
		uint32_t found[MODEL_PAGES] = { 0 };
		for (const struct range *range = range_map_next(&ranges, 0); range;
		     range = range_map_next(&ranges, range->end))
			for (uint64_t i = range->start; i < range->end; i++)
				found[i] = range->owner;
		assert_memory_equal(found, owners, sizeof(owners));
	}
	assert_in_range(ranges.nodes.count, 1, MODEL_PAGES + 1);
}

static void range_map_stays_shallow_when_filled_in_order(void **state)
{
	(void)state;
	AUTO(range_map_deinit) struct range_map ranges = { 0 };
	for (uint64_t i = 0; i < 100000; i++)
		range_map_add(&ranges, (struct range){ .start = i, .end = i + 1 });
	for (uint64_t i = 0; i < 100000; i += 97) {
		unsigned depth = 0;
		for (const struct range_node *node = &ranges.nodes.items[ranges.root]; node->range.start != i; depth++)
			node = &ranges.nodes.items[i < node->range.start ? node->below : node->above];
		assert_in_range(depth, 0, 60);
	}
}

#define MODEL_SITES 5

struct model_sums {
	int64_t pages[MODEL_SITES], calls[MODEL_SITES], all_pages;
};

/** @calls has, for each page, the number of the call that allocated it, or 0. Call N comes from site N % MODEL_SITES.
 */
static struct model_sums sum_model(const uint32_t *calls)
{
	struct model_sums sums = { 0 };
	AUTO(map_deinit) struct map seen = { 0 };
	for (size_t i = 0; i < MODEL_PAGES; i++) {
		if (!calls[i])
			continue;
		sums.all_pages++;
		sums.pages[calls[i] % MODEL_SITES]++;
		sums.calls[calls[i] % MODEL_SITES] += map_add(&seen, calls[i]);
	}
	return sums;
}

static void calls_agree_with_a_model(void **state)
{
	(void)state;
	uint32_t calls[MODEL_PAGES] = { 0 };
	struct model_sums allocated = { 0 }, peak = { 0 };
	uint64_t seed = 2;
	for (uint32_t step = 1; step < 10000; step++) {
		uint64_t start = random_below(&seed, MODEL_PAGES - 30), pages = 1 + random_below(&seed, 30);
		struct mapping_call call = { .address = (start + 16) * PAGE, .site = step % MODEL_SITES };
		call.kind = random_below(&seed, 3);
		call.size = pages * PAGE - random_below(&seed, PAGE);
		call.accessible = random_below(&seed, 5);
		mapping_tracker_add(watch.tracker, &call);

		int64_t taken = 0;
		for (uint64_t i = start; i < start + pages; i++) {
			if (call.kind == MAPPING_UNMAP || !call.accessible)
				calls[i] = 0;
			else if (call.kind == MAPPING_MAP || !calls[i])
				calls[i] = step;
			taken += calls[i] == step;
		}
		allocated.pages[call.site] += taken;
		allocated.calls[call.site] += taken > 0;
		struct model_sums live = sum_model(calls);
		if (live.all_pages > peak.all_pages)
			peak = live;
		if (random_below(&seed, 8))
			continue;

		report();
		for (size_t i = 0; i < MODEL_SITES; i++) {
			assert_pages(i, LIVE_BYTES, live.pages[i]);
			assert_count(i, LIVE_COUNT, live.calls[i]);
			assert_pages(i, ALLOCATED_BYTES, allocated.pages[i]);
			assert_count(i, ALLOCATED_COUNT, allocated.calls[i]);
			assert_pages(i, PEAK_BYTES, peak.pages[i] - live.pages[i]);
			assert_count(i, PEAK_COUNT, peak.calls[i] - live.calls[i]);
		}
		peak = live;
	}
}

static void sbrk_counts_whole_pages_and_wild_calls_nothing(void **state)
{
	(void)state;
	const char *base = (const char *)(16 * PAGE); // NOLINT(performance-no-int-to-ptr)
	tell(MAPPING_MAP, base, 100, READ_WRITE, "first");
	tell(MAPPING_MAP, base + 100, 100, READ_WRITE, "second");
	tell(MAPPING_MAP, base + 200, 2 * PAGE, READ_WRITE, "third");
	tell(MAPPING_UNMAP, base + PAGE + 200, PAGE, 0, "");
	tell(MAPPING_MAP, base, UINT64_MAX - 5, READ_WRITE, "wild");
	report();
	assert_pages(site("first"), LIVE_BYTES, 1);
	assert_pages(site("second"), LIVE_BYTES, 0);
	assert_pages(site("third"), LIVE_BYTES, 1);
	assert_pages(site("wild"), ALLOCATED_BYTES, 0);
}

static void a_reservation_counts_where_it_is_committed(void **state)
{
	(void)state;
	uint64_t pages = 256 * GIB / PAGE;
	char *space = map(NULL, pages, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, "reserve");
	protect(space, 100, READ_WRITE, "commit");
	map(space + 100 * PAGE, 50, READ_WRITE, ANONYMOUS, -1, "fixed");
	write_pages(space + 70 * PAGE, 40);
	protect(space, 150, PROT_READ, "seal");
	read_and_report();
	assert_pages(site("reserve"), ALLOCATED_BYTES, 0);
	assert_pages(site("seal"), ALLOCATED_BYTES, 0);
	assert_pages(site("commit"), LIVE_BYTES, 100);
	assert_pages(site("commit"), PRIVATE_DIRTY, 30);
	assert_pages(site("fixed"), PRIVATE_DIRTY, 10);

	// Closing keeps the pages, and mapping over them does not.
	protect(space, 100, PROT_NONE, "close");
	map(space + 100 * PAGE, 50, PROT_NONE, ANONYMOUS, -1, "decommit");
	read_and_report();
	assert_pages(site("commit"), LIVE_BYTES, 0);
	assert_pages(site("commit"), PRIVATE_DIRTY, 30);
	assert_pages(site("fixed"), PRIVATE_DIRTY, 0);

	madvise(space, 100 * PAGE, MADV_DONTNEED);
	read_and_report();
	assert_pages(site("commit"), PRIVATE_DIRTY, 0);
	munmap(space, pages * PAGE);
}

static void few_pages_are_found_in_much_space(void **state)
{
	(void)state;
	uint64_t pages = 4 * GIB / PAGE;
	char *space = map(NULL, pages, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1, "sparse");
	for (uint64_t i = 0; i < 9; i++)
		write_pages(space + i * 100003 * PAGE, 3);
	write_pages(space + (pages - 1) * PAGE, 1);
	read_and_report();
	assert_pages(site("sparse"), PRIVATE_DIRTY, 28);
	munmap(space, pages * PAGE);
}

static void code_that_is_mapped_twice_is_shared(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = make_memfd("code", 8);
	char *code = map(NULL, 8, PROT_READ, MAP_SHARED, fd, "code");
	char *view = map(NULL, 3, READ_WRITE, MAP_SHARED, fd, "view");
	write_pages(view, 3);
	read_pages(code, 8);
	read_and_report();
	assert_pages(site("view"), SHARED, 3);
	assert_pages(site("code"), SHARED, 3);
	assert_pages(site("code"), PRIVATE_DIRTY, 5);

	munmap(view, 3 * PAGE);
	tell(MAPPING_UNMAP, view, 3 * PAGE, 0, "");
	read_and_report();
	assert_pages(site("view"), SHARED, 0);
	assert_pages(site("code"), PRIVATE_DIRTY, 8);
	munmap(code, 8 * PAGE);
}

static void a_file_that_no_call_explains_has_a_row(void **state)
{
	(void)state;
	char path[] = "/tmp/heapwhy-unit-XXXXXX";
	AUTO(drop_fd) int fd = mkstemp(path);
	unlink(path);
	assert_int_equal(ftruncate(fd, (off_t)(10 * PAGE)), 0);
	char *memory = map(NULL, 10, READ_WRITE, MAP_PRIVATE, fd, NULL);
	read_pages(memory, 10);
	write_pages(memory, 4);
	read_and_report();
	uint32_t row = file_site(path_file_name(path));
	assert_pages(row, LIVE_BYTES, 10);
	assert_pages(row, PRIVATE_DIRTY, 4);
	assert_pages(row, PRIVATE_CLEAN, 6);
	assert_true(watch.sums[site("[stack]")][MEASURE_PRIVATE_DIRTY] > 0);
	munmap(memory, 10 * PAGE);
}

static void missing_calls_are_made_up_for(void **state)
{
	(void)state;
	char *memory = map(NULL, 40, READ_WRITE, ANONYMOUS, -1, "stale");
	write_pages(memory, 40);
	read_and_report();

	AUTO(drop_fd) int fd = make_memfd("successor", 10);
	write_pages(map(memory, 10, READ_WRITE, MAP_SHARED, fd, NULL), 10);
	protect(memory + 10 * PAGE, 5, PROT_NONE, NULL);
	munmap(memory + 20 * PAGE, PAGE);
	read_and_report();
	assert_pages(site("stale"), LIVE_BYTES, 24);
	assert_pages(site("stale"), PRIVATE_DIRTY, 29);
	assert_pages(file_site("memfd:successor"), PRIVATE_DIRTY, 10);
	munmap(memory, 20 * PAGE);
	munmap(memory + 21 * PAGE, 19 * PAGE);
}

static void a_call_that_comes_after_the_reading_gets_its_memory(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = make_memfd("early", 20);
	char *memory = map(NULL, 20, PROT_NONE, MAP_SHARED, fd, "reserve");
	protect(memory, 20, READ_WRITE, NULL);
	write_pages(memory, 20);
	mapping_tracker_read(watch.tracker, false);
	report();
	assert_pages(file_site("memfd:early"), PRIVATE_DIRTY, 20);

	tell(MAPPING_PROTECT, memory, 20 * PAGE, READ_WRITE, "late");
	read_and_report();
	assert_pages(site("late"), PRIVATE_DIRTY, 20);
	assert_pages(file_site("memfd:early"), PRIVATE_DIRTY, 0);
	assert_pages(file_site("memfd:early"), ALLOCATED_BYTES, 0);
	munmap(memory, 20 * PAGE);
}

static void assert_only_mark(enum mark_kind kind, const char *name)
{
	assert_int_equal(watch.tick.marks.count, 1);
	assert_int_equal(watch.tick.marks.items[0].kind, kind);
	assert_string_equal(path_file_name(watch.tick.marks.items[0].text), name);
}

static void libraries_are_marked(void **state)
{
	(void)state;
	read_and_report();
	assert_int_equal(watch.tick.marks.count, 0);
	void *library = dlopen("libutil.so.1", RTLD_NOW);
	assert_non_null(library);
	read_and_report();
	assert_only_mark(MARK_LIBRARY_LOADED, "libutil.so.1");
	assert_true(watch.sums[file_site("libutil.so.1")][MEASURE_PRIVATE_DIRTY] > 0);
	dlclose(library);
	read_and_report();
	assert_only_mark(MARK_LIBRARY_UNLOADED, "libutil.so.1");
	assert_pages(file_site("libutil.so.1"), LIVE_BYTES, 0);
}

static int64_t resident_in_all_rows(void)
{
	int64_t sum = 0;
	for (size_t i = 0; i < MOST_SITES; i++)
		sum += watch.sums[i][MEASURE_PRIVATE_DIRTY] + watch.sums[i][MEASURE_PRIVATE_CLEAN] +
		       watch.sums[i][MEASURE_SHARED];
	return sum;
}

/** The child shares most of its pages with this process, and has zero pages, which look the same. */
static void rows_add_up_to_rss_and_outlast_the_process(void **state)
{
	(void)state;
	char *inherited = map(NULL, 2048, READ_WRITE, ANONYMOUS, -1, NULL);
	write_pages(inherited, 2048);
	pid_t child = fork();
	if (!child) {
		read_pages(map(NULL, 8192, PROT_READ, ANONYMOUS, -1, NULL), 8192);
		write_pages(inherited, 512);
		raise(SIGSTOP);
		_exit(0);
	}
	assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
	watch_process(child);
	read_and_report();
	AUTO(buffer_deinit) struct buffer rollup = { 0 };
	struct error *error = process_read_file(watch.process, "smaps_rollup", &rollup);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	munmap(inherited, 2048 * PAGE);
	assert_ok(error);

	// The share of zero pages comes from a counter that some kernels update in batches.
	int64_t resident = resident_in_all_rows();
	uint64_t expected = keyed_number(buffer_text(&rollup), "Rss:") * KIB;
	assert_in_range(resident, expected - 2 * MIB, expected + 2 * MIB);
	read_and_report();
	assert_int_equal(watch.tick.changes.count, 0);
}

static void readings_thin_out_with_age_but_follow_a_leap(void **state)
{
	(void)state;
	const int64_t cost = 10 * MILLISECOND, hour = 3600 * SECOND;
	assert_int_equal(mapping_rest(cost, SECOND, GIB, GIB + MIB), 4 * SECOND);
	assert_int_equal(mapping_rest(cost, 60 * SECOND, GIB, GIB + MIB), 5 * SECOND);
	assert_int_equal(mapping_rest(cost, hour, GIB, GIB + MIB), 20 * SECOND);
	assert_int_equal(mapping_rest(cost, SECOND, GIB, GIB), 20 * SECOND);
	assert_int_equal(mapping_rest(cost, hour, GIB, GIB + 40 * MIB), 4 * SECOND);
	assert_int_equal(mapping_rest(cost, hour, GIB, GIB - 40 * MIB), 4 * SECOND);
}

static void a_hurried_reading_does_not_wait(void **state)
{
	(void)state;
	read_and_report();
	char *memory = map(NULL, 4, READ_WRITE, ANONYMOUS, -1, "late");
	write_pages(memory, 4);
	mapping_tracker_hurry(watch.tracker);
	mapping_tracker_read(watch.tracker, false);
	report();
	assert_pages(site("late"), PRIVATE_DIRTY, 4);
	munmap(memory, 4 * PAGE);
}

static void growth_just_before_a_kill_is_counted_or_told(void **state)
{
	(void)state;
	uint64_t pages = 64 * MIB / PAGE;
	char *memory = map(NULL, pages, READ_WRITE, ANONYMOUS, -1, NULL);
	pid_t child = fork();
	if (!child) {
		raise(SIGSTOP);
		write_pages(memory, pages);
		raise(SIGSTOP);
		_exit(0);
	}
	munmap(memory, pages * PAGE);
	waitpid(child, NULL, WUNTRACED);
	watch_process(child);
	read_and_report();
	int64_t before = resident_in_all_rows();
	kill(child, SIGCONT);
	waitpid(child, NULL, WUNTRACED);
	mapping_tracker_read(watch.tracker, false); // too soon, unless the machine is slow
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	read_and_report();
	bool is_counted = resident_in_all_rows() - before > (int64_t)(32 * MIB);
	assert_int_equal(watch.activity->stacks->warnings.count, !is_counted);
}

#define WATCHING_SELF(test) cmocka_unit_test_setup_teardown(test, watch_self, stop_watching)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(range_map_agrees_with_an_array),
		cmocka_unit_test(range_map_stays_shallow_when_filled_in_order),
		WATCHING_SELF(calls_agree_with_a_model),
		WATCHING_SELF(sbrk_counts_whole_pages_and_wild_calls_nothing),
		WATCHING_SELF(a_reservation_counts_where_it_is_committed),
		WATCHING_SELF(few_pages_are_found_in_much_space),
		WATCHING_SELF(code_that_is_mapped_twice_is_shared),
		WATCHING_SELF(a_file_that_no_call_explains_has_a_row),
		WATCHING_SELF(missing_calls_are_made_up_for),
		WATCHING_SELF(a_call_that_comes_after_the_reading_gets_its_memory),
		WATCHING_SELF(libraries_are_marked),
		cmocka_unit_test_teardown(rows_add_up_to_rss_and_outlast_the_process, stop_watching),
		cmocka_unit_test(readings_thin_out_with_age_but_follow_a_leap),
		WATCHING_SELF(a_hurried_reading_does_not_wait),
		cmocka_unit_test_teardown(growth_just_before_a_kill_is_counted_or_told, stop_watching),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
