#include "symbols/names.h"

#include <fnmatch.h>

#include "base/vec.h"

#define MOST_NESTING 64

// NOLINTBEGIN(misc-no-recursion): bounded by MOST_NESTING
static bool parse_type(const char **cursor, struct buffer *text, unsigned depth);

DEFINE_VEC(buffer_vec, struct buffer);

static void drop_buffers(struct buffer_vec *buffers)
{
	VEC_FOR_EACH (buffer, buffers)
		buffer_deinit(buffer);
	buffer_vec_deinit(buffers);
}

/** Gives the first of @stops at or after @at that has no backslash before it. */
static const char *skip_until(const char *at, const char *stops)
{
	while (*at && !strchr(stops, *at))
		at += at[0] == '\\' && at[1] ? 2 : 1;
	return at;
}

/** "[[A, assembly],[B, assembly]]" */
static bool parse_arguments(const char **cursor, struct buffer_vec *arguments, unsigned depth)
{
	const char *at = *cursor;
	if (at[0] != '[' || at[1] != '[')
		return true;
	do {
		if (at[1] != '[')
			return false;
		at += 2;
		if (!parse_type(&at, buffer_vec_push(arguments, (struct buffer){ 0 }), depth + 1))
			return false;
		at = skip_until(at, "]");
		if (!*at++)
			return false;
	} while (*at == ',');
	*cursor = at + 1;
	return *at == ']';
}

static void append_arguments(struct buffer *text, const struct buffer_vec *arguments, size_t first, size_t count)
{
	buffer_append_text(text, "<");
	for (size_t i = first; i < first + count; i++) {
		if (i > first)
			buffer_append_text(text, i < arguments->count ? ", " : ",");
		if (i < arguments->count)
			buffer_append(text, arguments->items[i].data, arguments->items[i].size);
	}
	buffer_append_text(text, ">");
}

/** The runtime lists all arguments at the end. Each nested type takes as many as its "`N" says. */
static void append_path(struct buffer *text, const char *at, const char *end, const struct buffer_vec *arguments)
{
	size_t used = 0;
	while (at < end) {
		char *after = NULL;
		unsigned long arity = at[0] == '`' && at[1] > '0' && at[1] <= '9' ? strtoul(at + 1, &after, 10) : 0;
		if (arity && arity <= MOST_NESTING && (after == end || *after == '+')) {
			append_arguments(text, arguments, used, arity);
			used += arity;
			at = after;
			continue;
		}
		at += *at == '\\' && at + 1 < end;
		buffer_append(text, at++, 1);
	}
	if (used < arguments->count)
		append_arguments(text, arguments, used, arguments->count - used);
}

/** C# writes the ranks of an array of arrays from the outside in, and the runtime from the inside out. */
static void append_suffixes(struct buffer *text, const char **cursor)
{
	size_t pointers = strspn(*cursor, "*&");
	buffer_append(text, *cursor, pointers);
	const char *first = *cursor + pointers;
	const char *end = first;
	while (*end == '[' && end[1 + strspn(end + 1, ",*")] == ']')
		end += 2 + strspn(end + 1, ",*");
	*cursor = end;
	for (const char *start = end; start > first; end = start) {
		while (*--start != '[')
			;
		buffer_append(text, start, (size_t)(end - start));
	}
}

static bool parse_type(const char **cursor, struct buffer *text, unsigned depth)
{
	AUTO(drop_buffers) struct buffer_vec arguments = { 0 };
	const char *start = *cursor;
	const char *end = skip_until(start, "[],*&");
	*cursor = end;
	if (depth > MOST_NESTING || !parse_arguments(cursor, &arguments, depth))
		return false;
	append_path(text, start, end, &arguments);
	append_suffixes(text, cursor);
	return true;
}
// NOLINTEND(misc-no-recursion)

void names_append_type(struct buffer *text, const char *runtime_name)
{
	size_t size = text->size;
	const char *cursor = runtime_name;
	if (!parse_type(&cursor, text, 0) || *cursor) {
		text->size = size;
		buffer_append_text(text, runtime_name);
	}
}

/** The '>' that closes the '<' at @name, or NULL. */
static const char *closing_bracket(const char *name)
{
	for (size_t depth = 0; *name == '<' || (depth && *name); name++) {
		depth += *name == '<';
		if (*name == '>' && !--depth)
			return name;
	}
	return NULL;
}

/** The compiler names what it makes "<source>kind__detail", where the source may itself be such a name. */
static void append_source_name(struct buffer *text, const char *name, size_t length)
{
	AUTO(drop_memory) char *copy = xstrndup(name, length);
	char *source = copy;
	for (char *close; (close = (char *)closing_bracket(source)) && close > source + 1;) {
		// A local function has a name of its own: "<Outer>g__Inner|0_0".
		// But the one that [LibraryImport] generates is in no source.
		bool is_local = starts_with(close, ">g__") && !starts_with(close + 4, "__PInvoke|");
		source = is_local ? close + 4 : source + 1;
		*(is_local ? strchrnul(source, '|') : close) = 0;
	}
	buffer_append_text(text, source);
}

/** An explicit implementation has its interface in its name: "IEnumerable<System.Byte[]>.GetEnumerator()". */
static size_t length_without_arguments(const char *method)
{
	const char *at = method;
	for (; *at && *at != '[' && *at != '('; at++)
		at = closing_bracket(at) ?: at;
	return (size_t)(at - method);
}

void names_append_method(struct buffer *text, const char *type_name, const char *full_name)
{
	size_t type_length = strlen(type_name);
	if (!type_length || strncmp(full_name, type_name, type_length) != 0 || full_name[type_length] != '.') {
		buffer_append(text, full_name, strcspn(full_name, "("));
		return;
	}
	const char *method = full_name + type_length + 1;
	size_t method_length = length_without_arguments(method);

	AUTO(buffer_deinit) struct buffer type = { 0 };
	names_append_type(&type, type_name);
	// The first generated class ends the user's type. Those within type arguments do not count.
	const char *name = buffer_text(&type);
	const char *generated = NULL;
	for (const char *at = name; *at; at++) {
		if (at[0] == '+' && at[1] == '<') {
			generated = generated ? generated : at;
			// A state machine, unlike the class of a lambda, is named after its method.
			if (at[2] != '>') {
				method = at + 1;
				method_length = strlen(method);
			}
		}
		const char *close = closing_bracket(at);
		at = close ? close : at;
	}
	buffer_append(text, name, generated ? (size_t)(generated - name) : type.size);
	buffer_append_text(text, ".");
	append_source_name(text, method, method_length);
}

void names_append_field(struct buffer *text, const char *name)
{
	const char *close = closing_bracket(name);
	if (strcmp(name, "<>4__this") == 0)
		buffer_append_text(text, "this");
	else if (close && close > name + 1 &&
		 (strcmp(close, ">k__BackingField") == 0 || strcmp(close, ">P") == 0 ||
		  strcmp(close, ">i__Field") == 0 || starts_with(close, ">5__")))
		buffer_append(text, name + 1, (size_t)(close - name - 1));
	else
		buffer_append_text(text, name);
}

bool names_is_framework(const char *assembly)
{
	// By name, since a self-contained application has the framework in its own folder.
	static const char *const patterns[] = {
		"System",
		"System.*",
		"Microsoft.AspNetCore*",
		"Microsoft.Extensions.*",
		"Microsoft.Win32.*",
		"Microsoft.CSharp",
		"Microsoft.VisualBasic*",
		"Microsoft.Net.Http.Headers",
		"Microsoft.JSInterop",
	};
	for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++)
		if (fnmatch(patterns[i], assembly, 0) == 0)
			return true;
	return false;
}
