#include "analysis/type_name.h"

#include <ctype.h>

#include "model/known_waits.h"

#define SUGGESTIONS 3
#define LONGEST_COMPARED 200

/** What ends the dotted name at the start of a type's name, or of a type argument. */
#define NAME_ENDS "<>,[]+* "

size_t type_name_namespace_length(const char *name)
{
	const char *dot = memrchr(name, '.', strcspn(name, NAME_ENDS));
	return dot ? (size_t)(dot - name) : 0;
}

/** Where the name that begins at @name goes on after its namespace. */
static const char *skip_namespace(const char *name)
{
	size_t length = type_name_namespace_length(name);
	return length ? name + length + 1 : name;
}

static bool precedes_name(char c)
{
	return c == '<' || c == ',' || c == ' ';
}

void type_name_append_short(struct buffer *text, const char *name)
{
	for (name = skip_namespace(name); *name; name = precedes_name(*name) ? skip_namespace(name + 1) : name + 1)
		buffer_append_u8(text, (uint8_t)*name);
}

void type_name_append_readable(struct buffer *text, const char *name, const char *field)
{
	if (strchr(name, '<'))
		type_name_append_short(text, name);
	else
		buffer_append_text(text, name);
	if (field && *field && strcmp(field, "[]") != 0) {
		bool is_label = *field == '[' || *field == '(' || starts_with(field, "static ");
		buffer_printf(text, "%s%s", is_label ? " " : ".", field);
	}
}

size_t name_distance(const char *a, const char *b)
{
	size_t a_length = strnlen(a, LONGEST_COMPARED), b_length = strnlen(b, LONGEST_COMPARED);
	size_t rows[3][LONGEST_COMPARED + 1];
	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3], *above = rows[(i - 1) % 3], *two_above = rows[(i + 1) % 3];
		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			bool differ = tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]);
			row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + differ);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

static bool is_full_name(const char *pattern, const char *name)
{
	for (;; pattern++, name++) {
		pattern += strspn(pattern, " ");
		name += strspn(name, " ");
		if (*pattern != *name || !*name)
			return *pattern == *name;
	}
}

/** Whether each dotted name in @pattern is the tail of its counterpart in @name, and all else is equal. */
static bool is_unqualified_name(const char *pattern, const char *name)
{
	for (;; pattern++, name++) {
		pattern += strspn(pattern, " ");
		name += strspn(name, " ");
		size_t given = strcspn(pattern, NAME_ENDS), whole = strcspn(name, NAME_ENDS);
		if (given > whole || memcmp(pattern, name + whole - given, given) != 0 ||
		    (given < whole && (!given || name[whole - given - 1] != '.')))
			return false;
		pattern += given + strspn(pattern + given, " ");
		name += whole + strspn(name + whole, " ");
		if (*pattern != *name || !*name)
			return *pattern == *name;
	}
}

static char *without_arguments(const char *name)
{
	struct buffer text = { 0 };
	known_append_bare_name(&text, name);
	return buffer_take_text(&text);
}

static bool is_generic_name(const char *pattern, const char *name)
{
	AUTO(drop_memory) char *bare = without_arguments(name);
	return is_unqualified_name(pattern, bare);
}

static bool is_nested_name(const char *pattern, const char *name)
{
	AUTO(drop_memory) char *bare = without_arguments(name);
	const char *plus = strrchr(bare, '+');
	return plus && is_full_name(pattern, plus + 1);
}

/** Turns "List<int>" into "List<System.Int32>". */
static char *without_keywords(const char *pattern)
{
	static const char *const names[][2] = {
		{ "bool", "Boolean" },  { "byte", "Byte" },     { "sbyte", "SByte" },     { "char", "Char" },
		{ "short", "Int16" },   { "ushort", "UInt16" }, { "int", "Int32" },       { "uint", "UInt32" },
		{ "long", "Int64" },    { "ulong", "UInt64" },  { "nint", "IntPtr" },     { "nuint", "UIntPtr" },
		{ "float", "Single" },  { "double", "Double" }, { "decimal", "Decimal" }, { "string", "String" },
		{ "object", "Object" },
	};
	struct buffer text = { 0 };
	while (*pattern) {
		size_t length = MAX(strcspn(pattern, NAME_ENDS), 1), i = 0;
		while (i < ARRAY_LENGTH(names) && (strncmp(pattern, names[i][0], length) != 0 || names[i][0][length]))
			i++;
		if (i < ARRAY_LENGTH(names))
			buffer_printf(&text, "System.%s", names[i][1]);
		else
			buffer_append(&text, pattern, length);
		pattern += length;
	}
	return buffer_take_text(&text);
}

static bool is_keyword_name(const char *pattern, const char *name)
{
	AUTO(drop_memory) char *spelled_out = without_keywords(pattern);
	return is_unqualified_name(spelled_out, name);
}

static bool glob_matches(const char *pattern, const char *text)
{
	const char *after_star = NULL, *resume = NULL;
	for (;;) {
		pattern += strspn(pattern, " ");
		text += strspn(text, " ");
		if (*pattern == '*') {
			after_star = ++pattern;
			resume = text;
		} else if (!*text) {
			return !*pattern;
		} else if (*pattern == '?') {
			pattern++;
			while ((*++text & 0xc0) == 0x80) // the rest of a UTF-8 character
				;
		} else if (*pattern == *text) {
			pattern++;
			text++;
		} else if (after_star) {
			pattern = after_star;
			text = ++resume;
		} else {
			return false;
		}
	}
}

static bool is_glob_match(const char *pattern, const char *name)
{
	if (!strpbrk(pattern, "*?"))
		return false;
	AUTO(buffer_deinit) struct buffer short_name = { 0 };
	type_name_append_short(&short_name, name);
	return glob_matches(pattern, name) || glob_matches(pattern, skip_namespace(name)) ||
	       glob_matches(pattern, buffer_text(&short_name));
}

bool *type_pattern_match(const struct snapshot *snapshot, const char *pattern)
{
	static bool (*const rules[])(const char *pattern, const char *name) = {
		is_full_name, is_glob_match, is_unqualified_name, is_generic_name, is_nested_name, is_keyword_name,
	};
	const struct type_vec *types = &snapshot->types;
	bool *matches = xcalloc(types->count, sizeof(*matches));
	bool found = false;
	for (size_t rule = 0; rule < ARRAY_LENGTH(rules) && !found; rule++) {
		for (size_t i = 0; i < types->count; i++) {
			matches[i] = !pattern || rules[rule](pattern, types->items[i].name);
			found |= matches[i];
		}
	}
	return matches;
}

struct near_name {
	size_t distance;
	const char *name;
};
DEFINE_VEC(near_name_vec, struct near_name);

static int compare_near_names(const void *left, const void *right)
{
	const struct near_name *a = left, *b = right;
	if (a->distance != b->distance)
		return COMPARE(a->distance, b->distance);
	size_t a_length = strlen(a->name), b_length = strlen(b->name);
	return a_length != b_length ? COMPARE(a_length, b_length) : strcmp(a->name, b->name);
}

/** Compares short names, so that a wrong namespace is a near miss too. SIZE_MAX if they are not alike. */
static size_t likeness(const char *wanted, const char *name)
{
	AUTO(buffer_deinit) struct buffer short_name = { 0 };
	type_name_append_short(&short_name, name);
	AUTO(drop_memory) char *bare = without_arguments(buffer_text(&short_name));
	const char *plus = strrchr(bare, '+');
	size_t whole = name_distance(wanted, buffer_text(&short_name));
	size_t own = name_distance(wanted, plus ? plus + 1 : bare);
	size_t allowed = strlen(wanted) / 4 + 1;
	if (MIN(whole, own) <= allowed)
		return MIN(whole, own);
	return strlen(wanted) > 2 && strcasestr(bare, wanted) ? allowed + 1 : SIZE_MAX;
}

static struct error *no_match(const struct snapshot *snapshot, const char *pattern)
{
	AUTO(buffer_deinit) struct buffer wanted = { 0 };
	type_name_append_short(&wanted, pattern);
	AUTO(near_name_vec_deinit) struct near_name_vec near = { 0 };
	VEC_FOR_EACH (type, &snapshot->types) {
		size_t distance = likeness(buffer_text(&wanted), type->name);
		if (distance != SIZE_MAX)
			near_name_vec_push(&near, (struct near_name){ distance, type->name });
	}
	near_name_vec_sort(&near, compare_near_names);

	struct error *error = error_not_found("no type in the heap matches '%s'", pattern);
	if (!near.count)
		return error_hint(error, "`heapwhy heap SOURCE --top 0` lists the types. A glob works too: '*Order*'.");
	AUTO(buffer_deinit) struct buffer names = { 0 };
	for (size_t i = 0; i < MIN(near.count, SUGGESTIONS) && near.items[i].distance == near.items[0].distance; i++)
		if (!i || strcmp(near.items[i].name, near.items[i - 1].name) != 0)
			buffer_printf(&names, "%s%s", i ? " or " : "", near.items[i].name);
	return error_hint(error, "Did you mean %s?", buffer_text(&names));
}

struct error *type_pattern_select(const struct snapshot *snapshot, const char *pattern, bool **ret)
{
	AUTO(drop_memory) bool *matches = type_pattern_match(snapshot, pattern);
	if (pattern && !memchr(matches, true, snapshot->types.count))
		return no_match(snapshot, pattern);
	*ret = TAKE(matches);
	return NULL;
}
