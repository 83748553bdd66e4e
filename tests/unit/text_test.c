// Text on its way in and out: what people type, and what a target's names may hold.
#include "analysis/type_name.h"
#include "base/clock.h"
#include "cli/units.h"
#include "query/text.h"
#include "synthetic.h"

static void assert_becomes(void (*append)(struct buffer *, const char *), const char *text, const char *expected)
{
	AUTO(buffer_deinit) struct buffer out = { 0 };
	append(&out, text);
	assert_string_equal(buffer_text(&out), expected);
}

static void control_characters_are_spelled_out(void **state)
{
	(void)state;
	assert_becomes(text_append_safe, "Größe 名前 😀", "Größe 名前 😀");
	assert_becomes(text_append_safe, "a\033[2J\r\n\t\177", "a\\x1b[2J\\x0d\\x0a\\x09\\x7f");
	// The override and the isolate are closed again, so that this file reads in order.
	assert_becomes(text_append_safe, "\xc2\x9b|\xe2\x80\xae\xe2\x80\xac|\xe2\x81\xa6\xe2\x81\xa9|\xd8\x9c",
		       "\\u009b|\\u202e\\u202c|\\u2066\\u2069|\\u061c");
	// A bare C1 byte, an overlong escape, a surrogate, a code past Unicode, and a character that is cut short.
	assert_becomes(text_append_safe, "\x9b|\xc0\x9b|\xed\xa0\x80|\xf4\x90\x80\x80|\xe2\x80",
		       "\\x9b|\\xc0\\x9b|\\xed\\xa0\\x80|\\xf4\\x90\\x80\\x80|\\xe2\\x80");
	assert_becomes(text_append_repaired, "a\xff\033é", "a\xef\xbf\xbd\033é");
	assert_becomes(text_append_safe_json, "[\n\"\177\xc2\x85é\"]", "[\n\"\\u007f\\u0085é\"]");
}

static void csv_cells_are_never_formulas(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "System.Byte[]", "System.Byte[]" },
		{ "Pair<A, B>", "\"Pair<A, B>\"" },
		{ "=1+1", "'=1+1" },
		{ "+x", "'+x" },
		{ "-x", "'-x" },
		{ "@x", "'@x" },
		{ "  =x", "'  =x" },
		{ "\t=x", "\\x09=x" },
		{ "＝x", "'＝x" },
		{ "say \"a\";=b", "\"say \"\"a\"\";'=b\"" },
		{ "-12", "-12" },
		{ "-2.5e-07", "-2.5e-07" },
		{ "-2+3", "'-2+3" },
		{ "", "" },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_becomes(text_append_csv_cell, cases[i][0], cases[i][1]);
}

static void shell_words_are_quoted(void **state)
{
	(void)state;
	assert_becomes(text_append_shell_word, "/tmp/a-1.heapwhy:2", "/tmp/a-1.heapwhy:2");
	assert_becomes(text_append_shell_word, "", "''");
	assert_becomes(text_append_shell_word, "List<A>[] $(id)", "'List<A>[] $(id)'");
	assert_becomes(text_append_shell_word, "it's", "'it'\\''s'");
	assert_becomes(text_append_shell_word, "a\033'\\", "$'a\\033\\047\\134'");
}

static void numbers_are_readable(void **state)
{
	(void)state;
	assert_string_equal(text_count(999).text, "999");
	assert_string_equal(text_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(text_bytes(1023).text, "1023 B");
	assert_string_equal(text_bytes(MIB - 1).text, "1.0 MiB");
	assert_string_equal(text_bytes(UINT64_MAX).text, "16.0 EiB");
	assert_string_equal(text_bytes_change(-1536).text, "-1.5 KiB");
	assert_string_equal(text_count_change(1200).text, "+1,200");
	assert_string_equal(text_duration(85 * MILLISECOND).text, "85 ms");
	assert_string_equal(text_duration(1500 * MILLISECOND).text, "1.5 s");
}

static void durations_are_parsed(void **state)
{
	(void)state;
	static const struct {
		const char *text;
		int64_t milliseconds;
	} good[] = { { "250ms", 250 },      { "30s", 30000 },     { "30", 30000 },
		     { "1.5m", 90000 },     { "1h30m", 5400000 }, { "2min", 120000 },
		     { "00:00:30", 30000 }, { "1:30", 90000 },    { "01:00:00:01", 86401000 } };
	static const char *const bad[] = { "",     "s",  "-1s", "1e3s",      "inf", "5x",
					   "1m30", "1:", ":1",  "1:2:3:4:5", "1.s", "999999d" };
	int64_t duration = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(good); i++) {
		assert_true(units_parse_duration(good[i].text, &duration));
		assert_int_equal(duration, good[i].milliseconds * MILLISECOND);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		if (units_parse_duration(bad[i], &duration))
			fail_msg("'%s' was taken for a duration", bad[i]);
}

static void sizes_and_addresses_are_parsed(void **state)
{
	(void)state;
	static const struct {
		const char *text;
		uint64_t bytes;
	} good[] = { { "0", 0 },          { "12B", 12 },           { "512M", 512 * MIB },
		     { "2GiB", 2 * GIB }, { "1.5gi", 1536 * MIB }, { "4kb", 4096 } };
	static const char *const bad[] = { "", "M", "-1", "1MM", "1iB", "0x10", "99999999T" };
	uint64_t number = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(good); i++) {
		assert_true(units_parse_size(good[i].text, &number));
		assert_int_equal(number, good[i].bytes);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		if (units_parse_size(bad[i], &number))
			fail_msg("'%s' was taken for a size", bad[i]);
	assert_true(units_parse_address("00007F0000001000", &number));
	assert_int_equal(number, 0x7f0000001000);
	assert_false(units_parse_address("0x", &number));
	assert_false(units_parse_address("0x10000000000000000", &number));
}

static const char *const type_names[] = {
	"Shop.Order",                                                              // a
	"Shop.Order[]",                                                            // b
	"Billing.Order",                                                           // c
	"Shop.BackOrder",                                                          // d
	"System.Collections.Generic.List<Shop.Order>",                             // e
	"System.Collections.Generic.List<System.String>",                          // f
	"System.Collections.Generic.Dictionary<System.Int32, Shop.Order>+Entry[]", // g
	"Shop.Cart+<>c__DisplayClass0_0",                                          // h
	"System.Byte*[]",                                                          // i
	"System.Byte[]",                                                           // j
	"Line",                                                                    // k
	"Shop.Line",                                                               // l
	"System.String",                                                           // m
	"Program+<<Main>$>d__0",                                                   // n
};

static struct snapshot *heap_of_names(void)
{
	struct synthetic *heap = synthetic_create();
	for (size_t i = 0; i < ARRAY_LENGTH(type_names); i++)
		synthetic_class(heap, type_names[i], "");
	return synthetic_finish(heap);
}

static void patterns_match_types(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "Shop.Order", "a" },
		{ "Order", "ac" },
		{ "Order[]", "b" },
		{ "Line", "k" },
		{ "List<Order>", "e" },
		{ "Generic.List<Shop.Order>", "e" },
		{ "List", "ef" },
		{ "Dictionary<Int32,Order>+Entry[]", "g" },
		{ "Dictionary+Entry[]", "g" },
		{ "Entry[]", "g" },
		{ "<>c__DisplayClass0_0", "h" },
		{ "<<Main>$>d__0", "n" },
		{ "System.Byte*[]", "i" },
		{ "Byte[]", "j" },
		{ "*Order", "acd" },
		{ "Shop.*", "abdhl" },
		{ "List<*>", "ef" },
		{ "*[]", "bgij" },
		{ "Lin?", "kl" },
		{ "byte[]", "j" },
		{ "List<string>", "f" },
		{ "rder", "" },
		{ "Cart", "" },
	};
	AUTO(drop_snapshot) struct snapshot *snapshot = heap_of_names();
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		AUTO(drop_memory) bool *matches = type_pattern_match(snapshot, cases[i][0]);
		AUTO(buffer_deinit) struct buffer letters = { 0 };
		for (size_t type = 0; type < ARRAY_LENGTH(type_names); type++)
			if (matches[type])
				buffer_append_u8(&letters, 'a' + type);
		if (strcmp(buffer_text(&letters), cases[i][1]) != 0)
			fail_msg("%s matches '%s', not '%s'", cases[i][0], buffer_text(&letters), cases[i][1]);
	}
}

static void a_near_miss_is_suggested(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "BackOdrer", "Did you mean Shop.BackOrder?" },
		{ "STRING", "Did you mean System.String?" },
		{ "Store.Order", "Did you mean Shop.Order or Billing.Order?" },
		{ "Zebra", "lists the types" },
	};
	AUTO(drop_snapshot) struct snapshot *snapshot = heap_of_names();
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		bool *matches = NULL;
		AUTO(drop_error) struct error *error = type_pattern_select(snapshot, cases[i][0], &matches);
		if (!error || !strstr(error->hint, cases[i][1]))
			fail_msg("%s: %s", cases[i][0], error ? error->hint : "matches");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(control_characters_are_spelled_out),
		cmocka_unit_test(csv_cells_are_never_formulas),
		cmocka_unit_test(shell_words_are_quoted),
		cmocka_unit_test(numbers_are_readable),
		cmocka_unit_test(durations_are_parsed),
		cmocka_unit_test(sizes_and_addresses_are_parsed),
		cmocka_unit_test(patterns_match_types),
		cmocka_unit_test(a_near_miss_is_suggested),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
