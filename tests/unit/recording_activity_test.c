// Ticks in recordings: what is written is what is read, and of a damaged file what is read is right.
#include <fcntl.h>
#include <pthread.h>

#include "activity_sample.h"
#include "recording_sample.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parallel.h"
#include "formats/chunk.h"
#include "formats/fuzz/recording_fuzz.h"

// Never write it again: every release must read it as it is. It is what write_small() once made.
#define FIXTURE "tests/fixtures/format-1-activity.heapwhy"
#define SEED "src/formats/fuzz/seeds/recording/activity"
#define OWN_WARNINGS 1

/** A recording in the making, and what it should read as. */
struct made {
	int fd;
	struct recording_writer *writer;
	struct activity_sample sample;
	struct transcript truth;
	struct buffer bytes; // after collect()
};

static void made_init(struct made *made, uint32_t events_per_tick, uint32_t most_sites)
{
	*made = (struct made){ .fd = memory_file_create(NULL, 0), .truth = transcript_make() };
	made->writer = recording_writer_create(made->fd, "test");
	made->sample = activity_sample_make(1, events_per_tick, most_sites);
}

static void made_deinit(struct made *made)
{
	recording_writer_destroy(made->writer);
	activity_sample_deinit(&made->sample);
	transcript_deinit(&made->truth);
	buffer_deinit(&made->bytes);
	drop_fd(&made->fd);
}

static void play(struct made *made, uint32_t count, bool ends)
{
	activity_sample_play(&made->sample, count, ends, recording_writer_ticks(made->writer), &made->truth.sink);
}

static void collect(struct made *made)
{
	made->bytes.size = 0;
	memory_file_read(made->fd, &made->bytes);
}

static uint64_t begin_segment(struct made *made)
{
	uint64_t start = 0;
	assert_ok(recording_writer_begin_segment(made->writer, made->fd, &start));
	return start;
}

static struct snapshot *snapshot_with_origins(void)
{
	struct snapshot *snapshot = recording_sample_create();
	snapshot->process.pid = SAMPLE_PID;
	snapshot->taken_at = SAMPLE_STARTED_AT + 3 * SECOND;
	struct origins *origins = &snapshot->origins;
	*origins = (struct origins){ profile_create((enum cost[]){ COST_LIVE_BYTES }, 0), .sample_interval = 4096,
				     .is_biased = true };
	const struct frame outer = { "Shop.Main", "Shop", "Main.cs", 12, false },
			   inner = { "System.Grow", "System", NULL, 0, true };
	uint32_t first =
		profile_add_stack(origins->stacks, STACK_NONE, profile_add_frame(origins->stacks, &outer, "()"));
	uint32_t second = profile_add_stack(origins->stacks, first, profile_add_frame(origins->stacks, &inner, ""));
	origin_vec_push(&origins->list, (struct origin){ 0, second, 5000 });
	origin_vec_push(&origins->list, (struct origin){ 5, first, 4100 });
	return snapshot;
}

static void add_snapshot(struct made *made)
{
	AUTO(drop_snapshot) struct snapshot *snapshot = snapshot_with_origins();
	recording_sample_send(snapshot, recording_writer_sink(made->writer));
	assert_ok(recording_writer_commit(made->writer));
}

/** Two segments of four ticks. */
static void write_small(struct made *made, bool with_snapshot)
{
	made_init(made, 6, 9);
	play(made, 3, false);
	if (with_snapshot)
		add_snapshot(made);
	play(made, 1, false);
	begin_segment(made);
	play(made, 4, true);
	collect(made);
}

static struct error *open_bytes(const void *data, size_t size, struct recording **ret)
{
	AUTO(drop_fd) int fd = memory_file_create(data, size);
	return recording_open(fd, "test", ret);
}

struct outcome {
	size_t ticks, with_changes, catch_ups;
	bool ends_right;           // the last totals are the true ones
	struct activity *activity; // NULL if nothing could be read
};

static void outcome_deinit(struct outcome *outcome)
{
	activity_destroy(outcome->activity);
}

static bool complains(const struct outcome *outcome)
{
	const struct activity *activity = outcome->activity;
	return !activity || activity->stacks->warnings.count > activity_warns_of(activity, "of the recorder's");
}

static void check_tick(const struct transcribed_tick *tick, const struct transcript *truth, bool with_changes,
		       struct outcome *outcome)
{
	assert_int_equal(tick->time % SECOND, 0);
	assert_in_range(tick->time / SECOND, 1, truth->ticks.count);
	const struct transcribed_tick *expected = &truth->ticks.items[tick->time / SECOND - 1];
	assert_memory_equal(tick->held, expected->held, sizeof(tick->held));
	outcome->ticks += !tick->is_catch_up;
	outcome->catch_ups += tick->is_catch_up;
	// Without the name of a series, its readings are left out.
	if (!tick->is_catch_up && !(complains(outcome) && !strstr(tick->rest, "Shop/load")))
		assert_string_equal(tick->rest, expected->rest);
	if (!with_changes || tick->lacks_changes) {
		assert_int_equal(tick->changes, 0);
		return;
	}
	assert_int_equal(tick->totals, expected->totals);
	outcome->ends_right = tick->time / SECOND == (int64_t)truth->ticks.count;
	if (!tick->is_catch_up) {
		assert_int_equal(tick->changes, expected->changes);
		outcome->with_changes++;
	}
}

/** Whatever is read must be true, and whatever is not must be complained of. */
static struct outcome read_checked(const void *data, size_t size, const struct transcript *truth, bool with_changes)
{
	struct outcome outcome = { 0 };
	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(transcript_deinit) struct transcript read = transcript_make();
	AUTO(drop_error) struct error *error = open_bytes(data, size, &recording);
	if (!error)
		error = recording_read_activity(recording, with_changes, &read.sink, &outcome.activity);
	assert_true(!error || error->hint);
	VEC_FOR_EACH (tick, &read.ticks)
		check_tick(tick, truth, with_changes, &outcome);
	if ((with_changes ? outcome.with_changes : outcome.ticks) != truth->ticks.count)
		assert_true(complains(&outcome));
	return outcome;
}

static void assert_whole(const struct buffer *bytes, const struct transcript *truth)
{
	AUTO(outcome_deinit) struct outcome outcome = read_checked(bytes->data, bytes->size, truth, true);
	assert_false(complains(&outcome));
	assert_int_equal(outcome.with_changes, truth->ticks.count);
	assert_int_equal(outcome.catch_ups, 0);
	assert_int_equal(outcome.activity->stacks->warnings.count, OWN_WARNINGS);
	assert_string_equal(outcome.activity->process.runtime, "8.0.15");
	assert_int_equal(outcome.activity->started_at, SAMPLE_STARTED_AT);
}

static void assert_sample_origins(const struct origins *origins)
{
	assert_true(origins->sample_interval == 4096 && origins->is_biased && !origins->from_start);
	assert_int_equal(origins->list.count, 2);
	const struct origin *list = origins->list.items;
	assert_true(list[0].node == 0 && list[0].bytes == 5000 && list[1].node == 5 && list[1].bytes == 4100);
	assert_string_equal(profile_innermost(origins->stacks, list[0].stack)->place.function, "System.Grow");
	assert_int_equal(origins->stacks->stacks.items[list[0].stack].caller, list[1].stack);
	assert_int_equal(profile_innermost(origins->stacks, list[1].stack)->place.line, 12);
}

static void assert_origins(const struct buffer *bytes)
{
	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(drop_snapshot) struct snapshot *with = NULL, *without = NULL;
	assert_ok(open_bytes(bytes->data, bytes->size, &recording));
	assert_ok(recording_load(recording, 0, PART_ORIGINS, &with));
	assert_ok(recording_load(recording, 0, PART_ALL & ~PART_ORIGINS, &without));
	assert_null(without->origins.stacks);
	assert_sample_origins(&with->origins);
}

static void ticks_and_origins_come_back_also_from_the_stored_file(void **state)
{
	(void)state;
	AUTO(made_deinit) struct made made;
	write_small(&made, true);
	assert_ok(recording_verify(made.fd, "test"));
	for (int stored = 0; stored <= 1; stored++) {
		if (stored)
			assert_ok(file_read_all(FIXTURE, &made.bytes));
		assert_whole(&made.bytes, &made.truth);
		assert_origins(&made.bytes);
	}
}

static void facts_may_change_and_a_tick_may_be_large(void **state)
{
	(void)state;
	AUTO(made_deinit) struct made made;
	made_init(&made, 60000, 40000);
	play(&made, 1, false);
	const struct account_facts facts = { .recorded = true, .is_biased = true, .sample_interval = 102400 };
	made.sample.activity->accounts[ACCOUNT_MANAGED] = facts;
	play(&made, 1, true);
	collect(&made);
	AUTO(outcome_deinit) struct outcome outcome = read_checked(made.bytes.data, made.bytes.size, &made.truth, true);
	assert_int_equal(outcome.with_changes, 2);
	const struct account_facts *read = &outcome.activity->accounts[ACCOUNT_MANAGED];
	assert_true(read->recorded && read->is_biased && !read->has_lifetimes && !read->from_start);
	assert_int_equal(read->sample_interval, facts.sample_interval);
}

static void a_recording_without_snapshots_says_how_to_get_one(void **state)
{
	(void)state;
	AUTO(made_deinit) struct made made;
	write_small(&made, false);
	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	assert_ok(open_bytes(made.bytes.data, made.bytes.size, &recording));
	assert_int_equal(recording_snapshot_count(recording), 0);
	AUTO(drop_error) struct error *error = recording_load(recording, 0, 0, &snapshot);
	assert_true(error && strstr(error->hint, "--snapshot-every"));
}

static size_t count_chunks(const struct made *made, enum chunk_kind kind, uint64_t end)
{
	size_t count = 0;
	struct chunk chunk;
	for (uint64_t offset = 0; chunk_read_header(made->fd, offset, &chunk); offset = chunk_end(&chunk))
		count += chunk.kind == kind && chunk_end(&chunk) <= end;
	return count;
}

/** Gives the snapshot as text, to free(). */
static char *write_mixed(struct made *made)
{
	write_small(made, true);
	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	assert_ok(recording_open(made->fd, "test", &recording));
	assert_ok(recording_load(recording, 0, PART_ALL, &snapshot));
	return snapshot_spell_out(snapshot);
}

/** Whether the snapshot loads. It must then be as in the whole file, and otherwise the error must have advice. */
static bool loads_right(const void *data, size_t size, const char *expected)
{
	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	AUTO(drop_error) struct error *error = open_bytes(data, size, &recording);
	if (!error)
		error = recording_load(recording, 0, PART_ALL, &snapshot);
	if (error) {
		assert_non_null(error->hint);
		return false;
	}
	if (snapshot->origins.stacks)
		assert_sample_origins(&snapshot->origins);
	else
		assert_true(snapshot->warnings.count > OWN_WARNINGS);
	snapshot->warnings.count = OWN_WARNINGS;
	AUTO(drop_memory) char *text = snapshot_spell_out(snapshot);
	assert_string_equal(text, expected);
	return true;
}

static void a_cut_at_any_length_keeps_the_whole_ticks_and_snapshots(void **state)
{
	(void)state;
	AUTO(made_deinit) struct made made;
	AUTO(drop_memory) char *expected = write_mixed(&made);
	size_t whole[CHUNK_KIND_END] = { 0 }, size = 0;
	for (struct chunk chunk; chunk_read_header(made.fd, size, &chunk); whole[chunk.kind]++) {
		for (; size < chunk_end(&chunk); size++) {
			AUTO(outcome_deinit)
			struct outcome outcome = read_checked(made.bytes.data, size, &made.truth, true);
			assert_int_equal(outcome.with_changes, whole[CHUNK_TICK]);
			assert_int_equal(loads_right(made.bytes.data, size, expected), whole[CHUNK_COMMIT]);
		}
	}
	assert_int_equal(size, made.bytes.size);
}

static void any_changed_byte_costs_one_segment_or_one_snapshot_at_most(void **state)
{
	(void)state;
	AUTO(made_deinit) struct made made;
	AUTO(drop_memory) char *expected = write_mixed(&made);
	uint64_t random = 1;
	for (size_t at = 0; at < made.bytes.size; at++) {
		uint8_t flip = (uint8_t)(1u << random_below(&random, 8));
		made.bytes.data[at] ^= flip;
		AUTO(outcome_deinit)
		struct outcome outcome = read_checked(made.bytes.data, made.bytes.size, &made.truth, true);
		bool has_snapshot = loads_right(made.bytes.data, made.bytes.size, expected);
		made.bytes.data[at] ^= flip;
		assert_true(outcome.with_changes >= 4 && outcome.ticks >= 7);
		assert_true(has_snapshot || outcome.with_changes == 8);
	}
}

static void chunks_that_vanish_without_a_trace_are_noticed(void **state)
{
	(void)state;
	AUTO(made_deinit) struct made made;
	write_small(&made, false);
	struct chunk first, last;
	for (uint64_t from = 0; chunk_read_header(made.fd, from, &first); from = chunk_end(&first)) {
		for (uint64_t to = from; chunk_read_header(made.fd, to, &last); to = chunk_end(&last)) {
			AUTO(buffer_deinit) struct buffer bytes = { 0 };
			buffer_append(&bytes, made.bytes.data, from);
			buffer_append(&bytes, made.bytes.data + chunk_end(&last), made.bytes.size - chunk_end(&last));
			AUTO(outcome_deinit)
			struct outcome full = read_checked(bytes.data, bytes.size, &made.truth, true);
			AUTO(outcome_deinit)
			struct outcome light = read_checked(bytes.data, bytes.size, &made.truth, false);
			assert_int_equal(full.ticks, light.ticks);
		}
	}
}

static void a_long_recording_heals_and_its_timeline_needs_no_changes(void **state)
{
	(void)state;
	AUTO(made_deinit) struct made made;
	made_init(&made, 100, 30);
	play(&made, 400, true);
	collect(&made);
	assert_whole(&made.bytes, &made.truth);
	assert_in_range(count_chunks(&made, CHUNK_TOTALS, made.bytes.size), 2, 400 / 60 + 1);
	struct chunk chunk;
	for (uint64_t offset = 0; chunk_read_header(made.fd, offset, &chunk); offset = chunk_end(&chunk))
		if ((chunk.kind == CHUNK_SITES && chunk.index == 0) ||
		    (chunk.kind == CHUNK_CHANGES && chunk.index == 200))
			made.bytes.data[chunk_end(&chunk) - 1] ^= 1;
	AUTO(outcome_deinit) struct outcome full = read_checked(made.bytes.data, made.bytes.size, &made.truth, true);
	assert_true(full.ends_right && full.catch_ups == 2);
	assert_true(activity_warns_of(full.activity, "from 0.0 s to") &&
		    activity_warns_of(full.activity, "from 200.0 s to"));
	AUTO(outcome_deinit) struct outcome light = read_checked(made.bytes.data, made.bytes.size, &made.truth, false);
	assert_true(light.ticks == 400 && !complains(&light) && !light.activity->sites.count);
}

static void any_segments_can_be_dropped(void **state)
{
	(void)state;
	enum {
		SEGMENTS = 4,
		TICKS = 3
	};
	AUTO(made_deinit) struct made made;
	made_init(&made, 20, 30);
	uint64_t starts[SEGMENTS + 1] = { 0 };
	for (unsigned i = 0; i < SEGMENTS; i++) {
		if (i % 2)
			add_snapshot(&made);
		play(&made, TICKS, i == SEGMENTS - 1);
		starts[i + 1] = begin_segment(&made);
	}
	collect(&made);
	for (unsigned kept = 1; kept < 1 << SEGMENTS; kept++) {
		AUTO(buffer_deinit) struct buffer bytes = { 0 };
		for (unsigned i = 0; i < SEGMENTS; i++)
			if (kept >> i & 1)
				buffer_append(&bytes, made.bytes.data + starts[i], starts[i + 1] - starts[i]);
		AUTO(outcome_deinit) struct outcome outcome = read_checked(bytes.data, bytes.size, &made.truth, true);
		assert_int_equal(outcome.with_changes, TICKS * __builtin_popcount(kept));
		assert_int_equal(outcome.ends_right, kept >> (SEGMENTS - 1));
		assert_int_equal(activity_warns_of(outcome.activity, "lacks the recording before"), !(kept & 1));
	}
}

static void the_last_process_counts_and_a_copy_counts_once(void **state)
{
	(void)state;
	AUTO(made_deinit) struct made made;
	made_init(&made, 10, 10);
	AUTO(activity_sample_deinit) struct activity_sample launcher = activity_sample_make(9, 10, 10);
	launcher.activity->process.pid++;
	activity_sample_play(&launcher, 9, false, recording_writer_ticks(made.writer), NULL);
	// The change of process comes in the middle of a snapshot.
	AUTO(drop_snapshot) struct snapshot *snapshot = snapshot_with_origins();
	recording_sample_send(snapshot, recording_writer_sink(made.writer));
	play(&made, 2, false);
	assert_ok(recording_writer_commit(made.writer));
	play(&made, 2, true);
	collect(&made);
	assert_whole(&made.bytes, &made.truth);
	assert_origins(&made.bytes);

	AUTO(made_deinit) struct made twice;
	write_small(&twice, false);
	assert_ok(file_write_all(twice.fd, twice.bytes.data, twice.bytes.size, "test"));
	collect(&twice);
	assert_whole(&twice.bytes, &twice.truth);
}

static void *play_many(void *made)
{
	play(made, 600, true);
	return NULL;
}

static void ticks_and_snapshots_may_come_at_once(void **state)
{
	(void)state;
	AUTO(made_deinit) struct made made;
	made_init(&made, 10, 50);
	pthread_t ticker;
	assert_int_equal(pthread_create(&ticker, NULL, play_many, &made), 0);
	const size_t snapshots = 150;
	for (size_t i = 0; i < snapshots; i++) {
		AUTO(drop_snapshot) struct snapshot *failed = snapshot_with_origins();
		recording_sample_send(failed, recording_writer_sink(made.writer));
		if (i % 10)
			assert_ok(recording_writer_abandon(made.writer));
		else
			begin_segment(&made);
		add_snapshot(&made);
	}
	pthread_join(ticker, NULL);
	collect(&made);
	assert_whole(&made.bytes, &made.truth);
	AUTO(drop_recording) struct recording *recording = NULL;
	assert_ok(recording_open(made.fd, "test", &recording));
	assert_int_equal(recording_snapshot_count(recording), snapshots);
}

static void a_full_disk_fails_the_tick_and_is_remembered(void **state)
{
	(void)state;
	AUTO(drop_fd) int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, "out.heapwhy");
	AUTO(activity_sample_deinit) struct activity_sample sample = activity_sample_make(1, 1, 1);
	struct tick_sink *sink = recording_writer_ticks(writer);
	assert_ok(recording_writer_abandon(writer));
	assert_error_says(sink->put(sink, sample.activity, &(struct tick){ 0 }), ERROR_OS, "out.heapwhy");
	assert_error_says(recording_writer_abandon(writer), ERROR_OS, "out.heapwhy");
}

static void hostile_ticks_under_good_checksums_are_safe(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer seed = { 0 };
	assert_ok(file_read_all(SEED, &seed));
	const size_t whole = recording_fuzz(seed.data, seed.size), rounds = 1500;
	assert_int_equal(whole, 1 + 8);
	const uint8_t extremes[] = { 0, 1, 0x7f, 0x80, 0xff };
	size_t accepted = 0;
	uint64_t random = 3;
	for (size_t round = 0; round < rounds; round++) {
		AUTO(buffer_deinit) struct buffer input = { 0 };
		buffer_append(&input, seed.data, seed.size);
		size_t at = random_below(&random, input.size);
		uint32_t choice = random_below(&random, 512);
		// A run of them makes a huge number.
		memset(input.data + at, choice < 256 ? (int)choice : extremes[choice % sizeof(extremes)],
		       MIN(round % 2 ? 1 : 8, input.size - at));
		accepted += recording_fuzz(input.data, input.size) == whole;
	}
	assert_in_range(accepted, rounds / 10, rounds * 9 / 10);
}

int main(void)
{
	parallel_limit_workers(1); // starting threads would take most of the time
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ticks_and_origins_come_back_also_from_the_stored_file),
		cmocka_unit_test(facts_may_change_and_a_tick_may_be_large),
		cmocka_unit_test(a_recording_without_snapshots_says_how_to_get_one),
		cmocka_unit_test(a_cut_at_any_length_keeps_the_whole_ticks_and_snapshots),
		cmocka_unit_test(any_changed_byte_costs_one_segment_or_one_snapshot_at_most),
		cmocka_unit_test(chunks_that_vanish_without_a_trace_are_noticed),
		cmocka_unit_test(a_long_recording_heals_and_its_timeline_needs_no_changes),
		cmocka_unit_test(any_segments_can_be_dropped),
		cmocka_unit_test(the_last_process_counts_and_a_copy_counts_once),
		cmocka_unit_test(ticks_and_snapshots_may_come_at_once),
		cmocka_unit_test(a_full_disk_fails_the_tick_and_is_remembered),
		cmocka_unit_test(hostile_ticks_under_good_checksums_are_safe),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
