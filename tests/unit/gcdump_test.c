// The corners that no real target reaches cheaply. tests/e2e/test_export.py checks the rest with PerfView's reader.
#include "export/gcdump.h"
#include "recording_sample.h"

static struct gcdump_totals export_one_array(const char *type_name, uint32_t length, struct buffer *bytes)
{
	struct synthetic *heap = synthetic_create();
	uint32_t array = synthetic_new_array(heap, synthetic_array_type(heap, type_name, NULL), length);
	synthetic_root(heap, ROOT_STATIC, "static Shop.All", array);
	AUTO(drop_snapshot) struct snapshot *snapshot = synthetic_finish(heap);
	AUTO(drop_fd) int fd = memory_file_create(NULL, 0);
	struct gcdump_totals totals = { 0 };
	assert_ok(gcdump_write(snapshot, fd, "test", &totals));
	memory_file_read(fd, bytes);
	return totals;
}

static void names_are_counted_in_utf16_units_and_made_harmless(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	export_one_array("é\U0001F600\033\377", 1, &bytes);
	static const char expected[] = "\x0b\0\0\0\xc3\xa9\xed\xa0\xbd\xed\xb8\x80\\x1b\\xff";
	assert_non_null(memmem(bytes.data, bytes.size, expected, sizeof(expected) - 1));
}

static void an_object_beyond_the_format_is_counted(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	struct gcdump_totals totals = export_one_array("Huge[]", 3 * GIB / WORD_SIZE, &bytes);
	assert_int_equal(totals.shrunken_objects, 1);
	assert_int_equal(totals.bytes, INT32_MAX);
	assert_int_equal(export_one_array("Large[]", GIB / WORD_SIZE, &bytes).shrunken_objects, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_counted_in_utf16_units_and_made_harmless),
		cmocka_unit_test(an_object_beyond_the_format_is_counted),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
