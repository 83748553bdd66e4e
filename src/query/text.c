#include "query/text.h"

#include <ctype.h>

#define NOT_A_CHARACTER UINT32_MAX

struct character {
	uint32_t code; // or NOT_A_CHARACTER, for one byte
	unsigned size;
};

/** RFC 3629: no overlong forms, no surrogates, nothing above U+10FFFF. It reads nothing past a NUL. */
static struct character decode(const char *text)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const struct character broken = { NOT_A_CHARACTER, 1 };
	const uint8_t *bytes = (const uint8_t *)text;
	if (bytes[0] < 0x80)
		return (struct character){ bytes[0], 1 };
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return broken;
	unsigned size = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	uint32_t code = bytes[0] & 0x7f >> size;
	for (unsigned i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return broken;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return broken;
	return (struct character){ code, size };
}

static bool is_harmless(uint32_t code)
{
	if (LIKELY(code < 0xa0))
		return code >= 0x20 && code < 0x7f;
	// Unicode's Bidi_Control characters, and the line and paragraph separators that lie among them.
	bool reorders = code == 0x061c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
			(code >= 0x2066 && code <= 0x2069);
	return !reorders && code != NOT_A_CHARACTER;
}

/** How many bytes at the start of @text can be shown as they are. */
static size_t harmless_prefix(const char *text)
{
	size_t size = 0;
	while (text[size] >= ' ' && text[size] <= '~')
		size++;
	for (struct character next = decode(text + size); is_harmless(next.code); next = decode(text + size))
		size += next.size;
	return size;
}

/** Copies the harmless start of *@text, and moves past it. Tells whether anything is left. */
static bool copy_harmless(struct buffer *out, const char **text)
{
	size_t size = harmless_prefix(*text);
	buffer_append(out, *text, size);
	*text += size;
	return **text;
}

void text_append_safe(struct buffer *out, const char *text)
{
	while (copy_harmless(out, &text)) {
		struct character next = decode(text);
		if (next.size == 1)
			buffer_printf(out, "\\x%02x", (uint8_t)*text);
		else
			buffer_printf(out, "\\u%04x", next.code);
		text += next.size;
	}
}

void text_append_repaired(struct buffer *out, const char *text)
{
	while (copy_harmless(out, &text)) {
		struct character next = decode(text);
		if (next.code == NOT_A_CHARACTER)
			buffer_append_text(out, "\xef\xbf\xbd");
		else
			buffer_append(out, text, next.size);
		text += next.size;
	}
}

void text_append_safe_json(struct buffer *out, const char *json)
{
	while (copy_harmless(out, &json)) {
		struct character next = decode(json);
		if (next.code == '\n')
			buffer_append_u8(out, '\n');
		else
			buffer_printf(out, "\\u%04x", MIN(next.code, 0xfffd));
		json += next.size;
	}
}

static bool starts_formula(const char *text)
{
	// Some spreadsheets skip spaces and quotes first, or take the full-width signs for the plain ones.
	uint32_t code = decode(text + strspn(text, " \"")).code;
	if (code > 0xff00 && code < 0xff5f)
		code -= 0xfee0;
	return code == '=' || code == '+' || code == '-' || code == '@';
}

static bool is_negative_number(const char *text)
{
	char *end = NULL;
	return text[0] == '-' && isdigit((uint8_t)text[1]) && strtod(text, &end) <= 0 && !*end;
}

void text_append_csv_cell(struct buffer *out, const char *text)
{
	if (is_negative_number(text)) {
		buffer_append_text(out, text);
		return;
	}
	AUTO(buffer_deinit) struct buffer safe = { 0 };
	text_append_safe(&safe, text);
	const char *cell = buffer_text(&safe);
	bool quoted = strpbrk(cell, ",;\"");
	if (quoted)
		buffer_append_u8(out, '"');
	// Where the list separator is a semicolon, a spreadsheet starts a new cell at each one.
	for (bool at_start = true; *cell; at_start = *cell++ == ';') {
		if (at_start && starts_formula(cell))
			buffer_append_u8(out, '\'');
		if (*cell == '"')
			buffer_append_u8(out, '"');
		buffer_append_u8(out, (uint8_t)*cell);
	}
	if (quoted)
		buffer_append_u8(out, '"');
}

/** $'...' is the only quoting that can spell a control character without holding one. */
static void append_escaped_word(struct buffer *out, const char *word)
{
	buffer_append_text(out, "$'");
	for (const uint8_t *byte = (const uint8_t *)word; *byte; byte++) {
		if (*byte < 0x20 || *byte >= 0x7f || *byte == '\'' || *byte == '\\')
			buffer_printf(out, "\\%03o", *byte);
		else
			buffer_append_u8(out, *byte);
	}
	buffer_append_u8(out, '\'');
}

void text_append_shell_word(struct buffer *out, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@";
	if (*word && !word[strspn(word, plain)]) {
		buffer_append_text(out, word);
	} else if (word[harmless_prefix(word)]) {
		append_escaped_word(out, word);
	} else {
		buffer_append_u8(out, '\'');
		for (; *word; word++) {
			if (*word == '\'')
				buffer_append_text(out, "'\\'");
			buffer_append_u8(out, (uint8_t)*word);
		}
		buffer_append_u8(out, '\'');
	}
}

void text_append_option(struct buffer *command, const char *option, const char *value)
{
	if (!value)
		return;
	buffer_printf(command, " %s ", option);
	text_append_shell_word(command, value);
}

const char *text_program = "heapwhy";

char *text_command(const char *word, ...)
{
	struct buffer command = { 0 };
	buffer_append_text(&command, text_program);
	va_list words;
	va_start(words, word);
	for (; word; word = va_arg(words, const char *)) {
		buffer_append_u8(&command, ' ');
		text_append_shell_word(&command, word);
	}
	va_end(words);
	return buffer_take_text(&command);
}

size_t text_width(const char *text)
{
	size_t width = 0;
	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}
