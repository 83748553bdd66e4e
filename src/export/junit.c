#include "export/junit.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/output_file.h"

/** XML 1.0 has no way to write control characters, U+FFFE or U+FFFF, so they are spelled out. */
static void append_escaped(struct buffer *xml, const char *text)
{
	static const char *const replacements[][2] = {
		{ "&", "&amp;" },
		{ "<", "&lt;" },
		{ ">", "&gt;" },
		{ "\"", "&quot;" },
		{ "\xef\xbf\xbe", "\\ufffe" },
		{ "\xef\xbf\xbf", "\\uffff" },
	};
	AUTO(buffer_deinit) struct buffer safe = { 0 };
	text_append_safe(&safe, text);
	for (const char *at = buffer_text(&safe); *at;) {
		size_t i = 0;
		while (i < ARRAY_LENGTH(replacements) && !starts_with(at, replacements[i][0]))
			i++;
		if (i == ARRAY_LENGTH(replacements)) {
			buffer_append_u8(xml, (uint8_t)*at++);
			continue;
		}
		buffer_append_text(xml, replacements[i][1]);
		at += strlen(replacements[i][0]);
	}
}

static void append_attribute(struct buffer *xml, const char *name, const char *value)
{
	buffer_printf(xml, " %s=\"", name);
	append_escaped(xml, value);
	buffer_append_u8(xml, '"');
}

static void append_details(struct buffer *xml, const struct junit_case *test)
{
	if (!test->details) {
		append_escaped(xml, test->message);
		return;
	}
	VEC_FOR_EACH (passage, &test->details->passages) {
		append_escaped(xml, passage->text ?: "");
		buffer_append_text(xml, passage->ends_line ? "\n" : "");
	}
}

static void append_case(struct buffer *xml, const struct junit_suite *suite, const struct junit_case *test)
{
	static const char *const elements[] = { "system-out", "failure", "error" };
	buffer_append_text(xml, "    <testcase");
	append_attribute(xml, "classname", suite->name);
	append_attribute(xml, "name", test->name);
	buffer_printf(xml, ">\n      <%s", elements[test->outcome]);
	if (test->outcome != JUNIT_PASSED)
		append_attribute(xml, "message", test->message);
	buffer_append_u8(xml, '>');
	append_details(xml, test);
	buffer_printf(xml, "</%s>\n    </testcase>\n", elements[test->outcome]);
}

static void append_totals(struct buffer *xml, const struct junit_suite *suite)
{
	size_t counts[JUNIT_ERROR + 1] = { 0 };
	for (size_t i = 0; i < suite->case_count; i++)
		counts[suite->cases[i].outcome]++;
	append_attribute(xml, "name", suite->name);
	buffer_printf(xml, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" time=\"%.3f\">\n", suite->case_count,
		      counts[JUNIT_FAILURE], counts[JUNIT_ERROR], (double)suite->duration / SECOND);
}

static void append_report(struct buffer *xml, const struct junit_suite *suite)
{
	buffer_append_text(xml, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites");
	append_totals(xml, suite);
	buffer_append_text(xml, "  <testsuite");
	append_totals(xml, suite);
	for (size_t i = 0; i < suite->case_count; i++)
		append_case(xml, suite, &suite->cases[i]);
	buffer_append_text(xml, "    <system-err>");
	VEC_FOR_EACH (warning, suite->warnings) {
		buffer_append_text(xml, "warning: ");
		append_escaped(xml, *warning);
		buffer_append_u8(xml, '\n');
	}
	buffer_append_text(xml, "</system-err>\n  </testsuite>\n</testsuites>\n");
}

struct error *junit_write(const struct junit_suite *suite, const char *path)
{
	AUTO(buffer_deinit) struct buffer xml = { 0 };
	append_report(&xml, suite);
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&output, path));
	// It has none of the target's data, and the CI server that reads it may be another user.
	mode_t mask = umask(0);
	umask(mask);
	if (!output.is_stream)
		fchmod(output.fd, 0666 & ~mask);
	TRY(file_write_all(output.fd, xml.data, xml.size, path));
	return output_file_publish(&output);
}
