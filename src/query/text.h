// Text for people: names from a target made harmless, numbers made readable, and commands that are safe to paste.
#pragma once

#include "base/buffer.h"

/** Appends @text with control characters, direction overrides and broken UTF-8 spelled out, as \x1b or \u202e. */
void text_append_safe(struct buffer *out, const char *text);

/** Appends @text with each byte that is not valid UTF-8 replaced by U+FFFD. */
void text_append_repaired(struct buffer *out, const char *text);

/** Appends serialised JSON with the characters that text_append_safe() spells out as \u escapes. Newlines stay. */
void text_append_safe_json(struct buffer *out, const char *json);

/** Appends one CSV cell (RFC 4180) that no spreadsheet takes for a formula. */
void text_append_csv_cell(struct buffer *out, const char *text);

/** Appends @word so that a shell reads it back as exactly one argument. */
void text_append_shell_word(struct buffer *out, const char *word);

/** "heapwhy" and then @word and the others, up to NULL, each quoted for a shell. The caller frees it. */
NEVER_NULL __attribute__((sentinel)) char *text_command(const char *word, ...);

/** How many characters valid UTF-8 has. */
size_t text_width(const char *text);

/** A temporary that lasts until the end of the statement: printf("%s", text_bytes(size).text). */
struct short_text {
	char text[32];
};

struct short_text text_count(uint64_t count);        // "1,234,567"
struct short_text text_bytes(uint64_t bytes);        // "812 B", "1.5 MiB"
struct short_text text_count_change(int64_t change); // "+1,200", "0"
struct short_text text_bytes_change(int64_t change); // "-1.5 MiB", "0 B"
struct short_text text_duration(int64_t duration);   // "85 ms", "1.5 s", "12 min"
struct short_text text_address(uint64_t address);    // "0x7f3a5c001b28"

/** "s" unless @count is 1. */
static inline const char *text_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
