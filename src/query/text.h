// Text for people: names from a target made harmless, and commands that are safe to paste.
#pragma once

#include "base/buffer.h"
#include "base/short_text.h"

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

/** Appends " @option WORD" to a command, unless @value is NULL. */
void text_append_option(struct buffer *command, const char *option, const char *value);

/** How a suggested command starts: "heapwhy", unless --via has more to say. */
extern const char *text_program;

/** That, and then @word and the others, up to NULL, each quoted for a shell. The caller frees it. */
NEVER_NULL __attribute__((sentinel)) char *text_command(const char *word, ...);

/** How many characters valid UTF-8 has. */
size_t text_width(const char *text);
