// Arrays come back from the cache as they were stored, or not at all.
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <time.h>

#include "base/array_cache.h"
#include "base/big_array.h"
#include "base/file.h"
#include "synthetic.h"

#define ITEMS 700000 // not a whole number of pieces
#define ROOM_FOR_TWO (14 * MIB)

static char home[64], folder[80];

static int make_home(void **state)
{
	(void)state;
	snprintf(home, sizeof(home), "/var/tmp/heapwhy-cache-test-XXXXXX");
	bool made = mkdtemp(home);
	snprintf(folder, sizeof(folder), "%s/cache/arrays", home);
	return !made;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static int remove_home(void **state)
{
	(void)state;
	return nftw(home, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void store(uint64_t key, uint64_t most_bytes)
{
	AUTO(drop_big_array) uint32_t *large = NULL;
	AUTO(drop_big_array) uint8_t *empty = NULL;
	assert_ok(BIG_ARRAY_CREATE(&large, ITEMS));
	assert_ok(BIG_ARRAY_CREATE(&empty, 0));
	for (uint32_t i = 0; i < ITEMS; i++)
		large[i] = i * (uint32_t)key;
	uint32_t count = 7;
	struct array_cache *cache = array_cache_open(folder, key, most_bytes);
	array_cache_store_in_background(cache, &(struct array_set){ "set", &count, { &large, &empty } });
	array_cache_close(cache);
}

static bool loads(uint64_t key)
{
	AUTO(drop_big_array) uint32_t *large = NULL;
	AUTO(drop_big_array) uint8_t *empty = NULL;
	uint32_t count = 0;
	struct array_cache *cache = array_cache_open(folder, key, GIB);
	bool found = array_cache_load(cache, &(struct array_set){ "set", &count, { &large, &empty } });
	array_cache_close(cache);
	if (!found) {
		assert_true(!large && !empty && !count);
		return false;
	}
	assert_true(count == 7 && big_array_size(large) == ITEMS * sizeof(*large) && !big_array_size(empty));
	for (uint32_t i = 0; i < ITEMS; i++)
		assert_int_equal(large[i], i * (uint32_t)key);
	large[0]++; // which must not reach the file
	return true;
}

static int open_file_of(uint64_t key)
{
	AUTO(drop_memory) char *path = xasprintf("%s/%016jx-set", folder, (uintmax_t)key);
	int fd = open(path, O_RDWR | O_CLOEXEC);
	assert_true(fd >= 0);
	return fd;
}

static void make_older(uint64_t key, time_t seconds)
{
	AUTO(drop_fd) int fd = open_file_of(key);
	const struct timespec then = { time(NULL) - seconds, 0 };
	assert_int_equal(futimens(fd, (struct timespec[]){ then, then }), 0);
}

static void arrays_come_back_for_their_key_alone(void **state)
{
	(void)state;
	assert_false(loads(3));
	store(3, GIB);
	assert_true(loads(3) && loads(3));
	assert_false(loads(4));
}

static void a_damaged_file_is_not_used(void **state)
{
	(void)state;
	const off_t first = 2 * MIB + BIG_ARRAY_MARGIN;
	const off_t places[] = {
		0, 8, 16, 24, 32, 40, first, first + (off_t)MIB, first + ITEMS * sizeof(uint32_t) - 1
	};
	for (size_t i = 0; i <= ARRAY_LENGTH(places); i++) {
		store(3, GIB);
		AUTO(drop_fd) int fd = open_file_of(3);
		uint8_t byte = 0;
		if (i < ARRAY_LENGTH(places)) {
			assert_int_equal(file_read_at(fd, &byte, 1, (uint64_t)places[i]), 1);
			assert_int_equal(pwrite(fd, &(uint8_t){ byte ^ 1 }, 1, places[i]), 1);
		} else {
			assert_int_equal(ftruncate(fd, 3 * MIB), 0);
		}
		assert_false(loads(3));
	}
}

static void what_was_used_longest_ago_makes_room(void **state)
{
	(void)state;
	store(1, ROOM_FOR_TWO);
	store(2, ROOM_FOR_TWO);
	make_older(1, 200);
	make_older(2, 100);
	assert_true(loads(1));
	store(3, ROOM_FOR_TWO);
	assert_true(loads(1) && !loads(2) && loads(3));
	store(4, MIB);
	assert_true(loads(1) && loads(3) && !loads(4));
	make_older(1, (time_t)8 * 24 * 3600);
	store(5, GIB);
	assert_true(!loads(1) && loads(3) && loads(5));
}

static void a_folder_that_others_can_write_to_is_not_trusted(void **state)
{
	(void)state;
	store(3, GIB);
	assert_int_equal(chmod(folder, 0777), 0);
	assert_false(loads(3));
}

static void nothing_is_made_in_the_home_of_another_user(void **state)
{
	(void)state;
	if (chown(home, geteuid() + 1, (gid_t)-1) < 0)
		skip(); // it takes root
	store(3, GIB);
	assert_int_equal(access(folder, F_OK), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(arrays_come_back_for_their_key_alone, make_home, remove_home),
		cmocka_unit_test_setup_teardown(a_damaged_file_is_not_used, make_home, remove_home),
		cmocka_unit_test_setup_teardown(what_was_used_longest_ago_makes_room, make_home, remove_home),
		cmocka_unit_test_setup_teardown(a_folder_that_others_can_write_to_is_not_trusted, make_home,
						remove_home),
		cmocka_unit_test_setup_teardown(nothing_is_made_in_the_home_of_another_user, make_home, remove_home),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
