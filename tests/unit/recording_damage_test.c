// Damaged, hostile and future recordings: what is read is right, and what is lost is said.
#include <inttypes.h>

#include "recording_sample.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parallel.h"
#include "formats/chunk.h"
#include "formats/fuzz/recording_fuzz.h"

#define SEED "src/formats/fuzz/seeds/recording/bare-chunks"
#define SAMPLES 3
#define NO_LOSS 1 // the sample has a warning of its own

static struct buffer whole;
static char *expected[SAMPLES];

static struct error *open_bytes(const void *data, size_t size, struct recording **ret)
{
	AUTO(drop_fd) int fd = memory_file_create(data, size);
	return recording_open(fd, "test", ret);
}

static struct error *load_bytes(const struct buffer *bytes, size_t index, unsigned parts, struct snapshot **ret)
{
	AUTO(drop_recording) struct recording *recording = NULL;
	TRY(open_bytes(bytes->data, bytes->size, &recording));
	return recording_load(recording, index, parts, ret);
}

static int set_up(void **state)
{
	(void)state;
	parallel_limit_workers(1); // starting threads would take most of the time
	recording_sample_write(SAMPLES, &whole);
	for (size_t i = 0; i < SAMPLES; i++) {
		AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
		assert_ok(load_bytes(&whole, i, PART_ALL, &snapshot));
		expected[i] = snapshot_spell_out(snapshot);
	}
	return 0;
}

static struct buffer copy_with_damage_at(size_t position)
{
	struct buffer copy = { 0 };
	buffer_append(&copy, whole.data, position);
	buffer_append_u8(&copy, ~whole.data[position]);
	buffer_append(&copy, whole.data + position + 1, whole.size - position - 1);
	return copy;
}

/** The @nth chunk of @kind in the whole recording, from 0. */
static struct chunk find_chunk(enum chunk_kind kind, size_t nth)
{
	AUTO(drop_fd) int fd = memory_file_create(whole.data, whole.size);
	struct chunk chunk = { 0 };
	for (uint64_t offset = 0; chunk_read_header(fd, offset, &chunk); offset = chunk_end(&chunk))
		if (chunk.kind == kind && !nth--)
			return chunk;
	fail();
	return chunk;
}

struct outcome {
	size_t loaded;
	bool complained; // by an error or a warning
};

/** Whatever loads must be exactly one of the samples. */
static struct outcome load_all(const void *data, size_t size)
{
	AUTO(drop_recording) struct recording *recording = NULL;
	struct outcome outcome = { .complained = error_discard(open_bytes(data, size, &recording)) };
	for (size_t i = 0; recording && i < recording_snapshot_count(recording); i++) {
		AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
		AUTO(drop_error) struct error *error = recording_load(recording, i, PART_ALL, &snapshot);
		outcome.complained |= error || snapshot->warnings.count > NO_LOSS;
		if (error) {
			assert_non_null(error->hint);
			continue;
		}
		snapshot->warnings.count = NO_LOSS;
		AUTO(drop_memory) char *text = snapshot_spell_out(snapshot);
		assert_in_range(snapshot->pause / MILLISECOND, 1, SAMPLES);
		assert_string_equal(text, expected[snapshot->pause / MILLISECOND - 1]);
		outcome.loaded++;
	}
	return outcome;
}

static void a_cut_at_any_length_keeps_what_was_committed(void **state)
{
	(void)state;
	size_t committed = 0;
	for (size_t size = 0; size <= whole.size; size++) {
		struct chunk commit = find_chunk(CHUNK_COMMIT, committed);
		bool is_clean_end = size == chunk_end(&commit);
		committed += is_clean_end;
		struct outcome outcome = load_all(whole.data, size);
		assert_int_equal(outcome.loaded, committed);
		assert_int_equal(outcome.complained, !is_clean_end);
	}
}

static void a_changed_byte_costs_one_snapshot_at_most_and_fails_verification(void **state)
{
	(void)state;
	uint64_t random = 1;
	for (size_t at = 0; at < whole.size; at++) {
		uint8_t flip = (uint8_t)(1u << random_below(&random, 8));
		whole.data[at] ^= flip;
		struct outcome outcome = load_all(whole.data, whole.size);
		AUTO(drop_fd) int fd = memory_file_create(whole.data, whole.size);
		whole.data[at] ^= flip;
		assert_in_range(outcome.loaded, SAMPLES - 1, SAMPLES);
		assert_true(outcome.complained || outcome.loaded == SAMPLES);
		assert_true(recording_recognise(fd));
		assert_true(error_discard(recording_verify(fd, "test")));
	}
}

static void bytes_lost_or_added_in_one_snapshot_spare_the_others(void **state)
{
	(void)state;
	struct chunk first_commit = find_chunk(CHUNK_COMMIT, 0), second_commit = find_chunk(CHUNK_COMMIT, 1);
	uint64_t start = chunk_end(&first_commit), end = chunk_end(&second_commit), random = 2;
	for (int round = 0; round < 500; round++) {
		size_t from = start + random_below(&random, end - start);
		size_t to = from + 1 + random_below(&random, end - from);
		size_t added = round % 2 ? random_below(&random, 40000) : 0;
		AUTO(buffer_deinit) struct buffer bytes = { 0 };
		buffer_append(&bytes, whole.data, from);
		memset(buffer_reserve(&bytes, added), CHUNK_MARKER[0], added);
		bytes.size += added;
		buffer_append(&bytes, whole.data + to, whole.size - to);
		struct outcome outcome = load_all(bytes.data, bytes.size);
		assert_true(outcome.loaded >= SAMPLES - 1);
		assert_true(outcome.complained || outcome.loaded == SAMPLES || (from == start && to == end));
	}
}

static void the_loss_is_named(void **state)
{
	(void)state;
	struct chunk roots = find_chunk(CHUNK_ROOTS, 1), commit = find_chunk(CHUNK_COMMIT, 0);
	AUTO(buffer_deinit) struct buffer bytes = copy_with_damage_at(roots.offset);
	AUTO(drop_recording) struct recording *recording = NULL;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	assert_ok(open_bytes(bytes.data, bytes.size, &recording));
	assert_int_equal(recording_snapshot_count(recording), SAMPLES - 1);
	assert_ok(recording_load(recording, 1, 0, &snapshot));
	assert_int_equal(snapshot->pause, 3 * MILLISECOND);
	assert_int_equal(snapshot->warnings.count, NO_LOSS + 2);
	assert_ptr_equal(snapshot->warnings.items[NO_LOSS],
			 string_pool_format(&snapshot->strings,
					    "test: it is damaged between bytes %" PRIu64 " and %" PRIu64, roots.offset,
					    chunk_end(&roots)));
	assert_ptr_equal(snapshot->warnings.items[NO_LOSS + 1],
			 string_pool_format(&snapshot->strings,
					    "test: the snapshot that starts at byte %" PRIu64
					    " is incomplete and is left out",
					    chunk_end(&commit)));
}

static void a_damaged_part_matters_only_when_asked_for(void **state)
{
	(void)state;
	const unsigned parts[] = { PART_SLOTS, PART_ADDRESSES, PART_VALUES };
	const enum chunk_kind kinds[] = { CHUNK_SLOTS, CHUNK_ADDRESSES, CHUNK_VALUES };
	for (size_t i = 0; i < 2 * ARRAY_LENGTH(parts); i++) {
		size_t header = find_chunk(kinds[i / 2], 0).offset;
		AUTO(buffer_deinit) struct buffer bytes = copy_with_damage_at(header + i % 2 * CHUNK_HEADER_SIZE);
		AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
		assert_error_says(load_bytes(&bytes, 0, parts[i / 2], &snapshot), ERROR_CORRUPT,
				  chunk_kind_name(kinds[i / 2]));
		assert_ok(load_bytes(&bytes, 0, PART_ALL & ~parts[i / 2], &snapshot));
	}
}

/** The seed is the sample as group 1, and ends with a commit of one byte. @extra goes before that. */
static void frame_seed_with(struct chunk extra, struct buffer *ret)
{
	AUTO(buffer_deinit) struct buffer bare = { 0 };
	assert_ok(file_read_all(SEED, &bare));
	uint8_t commit[9];
	bare.size -= sizeof(commit);
	memcpy(commit, bare.data + bare.size, sizeof(commit));
	commit[8] += extra.group && extra.flags & CHUNK_MUST_UNDERSTAND;
	const uint8_t added[] = {
		(uint8_t)extra.kind, extra.version, extra.flags, (uint8_t)extra.group, 0, 0, 1, 0, 0xff
	};
	buffer_append(&bare, added, sizeof(added));
	buffer_append(&bare, commit, sizeof(commit));
	recording_fuzz_frame(bare.data, bare.size, ret);
}

static void future_chunks_are_skipped_unless_they_must_be_understood(void **state)
{
	(void)state;
	const struct chunk future[] = {
		{ .kind = 200, .version = 1, .group = 1 },
		{ .kind = 200, .version = 1, .group = 0 },
		{ .kind = CHUNK_ROOTS, .version = 2, .group = 1 },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(future); i++) {
		AUTO(buffer_deinit) struct buffer bytes = { 0 };
		struct chunk chunk = future[i];
		frame_seed_with(chunk, &bytes);
		struct outcome outcome = load_all(bytes.data, bytes.size);
		assert_true(outcome.loaded == 1 && !outcome.complained);

		chunk.flags = CHUNK_MUST_UNDERSTAND;
		frame_seed_with(chunk, &bytes);
		AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
		assert_error_says(load_bytes(&bytes, 0, 0, &snapshot), ERROR_UNSUPPORTED, "does not understand");
		buffer_append(&bytes, whole.data, whole.size);
		assert_int_equal(load_all(bytes.data, bytes.size).loaded, SAMPLES);
	}
}

static void a_future_version_of_a_part_is_not_called_damage(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	buffer_append(&bytes, whole.data, whole.size);
	struct chunk values = find_chunk(CHUNK_VALUES, 0);
	values.version++;
	bytes.size = values.offset;
	chunk_append_header(&values, &bytes);
	bytes.size = whole.size;
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	AUTO(drop_error) struct error *error = load_bytes(&bytes, 0, PART_VALUES, &snapshot);
	assert_true(error && strstr(error->hint, "newer heapwhy"));
	assert_ok(load_bytes(&bytes, 0, PART_SLOTS, &snapshot));
}

static void a_future_file_version_is_refused(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer bare = { 0 };
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	assert_ok(file_read_all(SEED, &bare));
	assert_int_equal(bare.data[0], CHUNK_SEGMENT);
	bare.data[1]++;
	recording_fuzz_frame(bare.data, bare.size, &bytes);
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	assert_error_says(load_bytes(&bytes, 0, 0, &snapshot), ERROR_UNSUPPORTED, "does not understand");
}

static void hostile_contents_under_good_checksums_are_safe(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer seed = { 0 };
	assert_ok(file_read_all(SEED, &seed));
	assert_int_equal(recording_fuzz(seed.data, seed.size), 1);
	const uint8_t extremes[] = { 0, 1, 0x7f, 0x80, 0xff };
	const size_t rounds = 4000;
	size_t accepted = 0;
	uint64_t random = 3;
	for (size_t round = 0; round < rounds; round++) {
		AUTO(buffer_deinit) struct buffer input = { 0 };
		buffer_append(&input, seed.data, seed.size);
		for (size_t changes = 1 + round % 3; changes; changes--) {
			uint32_t choice = random_below(&random, 512);
			input.data[random_below(&random, input.size)] =
				choice < 256 ? choice : extremes[choice % sizeof(extremes)];
		}
		accepted += recording_fuzz(input.data, input.size);
	}
	// Both outcomes are common, or the changes do not reach the parsers.
	assert_in_range(accepted, rounds / 10, rounds * 9 / 10);
}

static void other_files_are_not_recognised(void **state)
{
	(void)state;
	const char *const contents[] = { "", "\x89HWY", "\177ELF and a marker without a header: " CHUNK_MARKER };
	for (size_t i = 0; i < ARRAY_LENGTH(contents); i++) {
		AUTO(drop_fd) int fd = memory_file_create(contents[i], strlen(contents[i]));
		assert_false(recording_recognise(fd));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cut_at_any_length_keeps_what_was_committed),
		cmocka_unit_test(a_changed_byte_costs_one_snapshot_at_most_and_fails_verification),
		cmocka_unit_test(bytes_lost_or_added_in_one_snapshot_spare_the_others),
		cmocka_unit_test(the_loss_is_named),
		cmocka_unit_test(a_damaged_part_matters_only_when_asked_for),
		cmocka_unit_test(future_chunks_are_skipped_unless_they_must_be_understood),
		cmocka_unit_test(a_future_version_of_a_part_is_not_called_damage),
		cmocka_unit_test(a_future_file_version_is_refused),
		cmocka_unit_test(hostile_contents_under_good_checksums_are_safe),
		cmocka_unit_test(other_files_are_not_recognised),
	};
	return cmocka_run_group_tests(tests, set_up, NULL);
}
