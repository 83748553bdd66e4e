#include "symbols/event_names.h"

#include <ctype.h>
#include <fnmatch.h>

#include "symbols/folder.h"
#include "symbols/names.h"

#define CORE "System.Private.CoreLib.dll"
#define CONCURRENT "System.Collections.Concurrent"
#define THREADING "System.Threading."

/** The nested types that questions know of, where the assembly, the name and the number of arguments leave no doubt. */
static const struct nested_type {
	const char *module, *name;
	unsigned arguments, own_arguments;
	const char *outer;
} nested_types[] = {
	{ CONCURRENT ".dll", "Tables", 2, 0, CONCURRENT ".ConcurrentDictionary" },
	{ CONCURRENT ".dll", "Node", 2, 0, CONCURRENT ".ConcurrentDictionary" },
	{ CONCURRENT ".dll", "VolatileNode", 2, 0, CONCURRENT ".ConcurrentDictionary" },
	{ CONCURRENT ".dll", "Node", 1, 0, CONCURRENT ".ConcurrentStack" },
	{ CONCURRENT ".dll", "WorkStealingQueue", 1, 0, CONCURRENT ".ConcurrentBag" },
	{ CORE, "AsyncStateMachineBox", 2, 1, "System.Runtime.CompilerServices.AsyncTaskMethodBuilder" },
	{ CORE, "Container", 2, 0, "System.Runtime.CompilerServices.ConditionalWeakTable" },
	{ CORE, "LinkedSlot", 1, 0, THREADING "ThreadLocal" },
	{ CORE, "LinkedSlotVolatile", 1, 0, THREADING "ThreadLocal" },
	{ CORE, "DelayPromise", 0, 0, THREADING "Tasks.Task" },
	{ CORE, "Registrations", 0, 0, THREADING "CancellationTokenSource" },
	{ CORE, "CallbackNode", 0, 0, THREADING "CancellationTokenSource" },
	{ CORE, "Linked1CancellationTokenSource", 0, 0, THREADING "CancellationTokenSource" },
	{ CORE, "Linked2CancellationTokenSource", 0, 0, THREADING "CancellationTokenSource" },
	{ CORE, "LinkedNCancellationTokenSource", 0, 0, THREADING "CancellationTokenSource" },
};

/** How many characters at @at are an array's "[]" or "[,]", or 0. */
static size_t rank_length(const char *at)
{
	size_t inside = *at == '[' ? strspn(at + 1, ",*") : 0;
	return *at == '[' && at[1 + inside] == ']' ? inside + 2 : 0;
}

/** Of the outermost type in @name. */
static unsigned count_arguments(const char *name)
{
	unsigned count = 0;
	for (int depth = 0; *name; name += rank_length(name) ?: 1) {
		if (rank_length(name))
			continue;
		depth += (*name == '[') - (*name == ']');
		count += depth == 1 && (*name == '[' || *name == ',');
	}
	return count;
}

/** Appends "Outer`2+" if @name is that of a known nested type. */
static void append_known_outer(struct buffer *text, const char *name, const char *module)
{
	size_t length = strcspn(name, "`[");
	for (size_t i = 0; i < ARRAY_LENGTH(nested_types); i++) {
		const struct nested_type *row = &nested_types[i];
		if (strlen(row->name) != length || strncmp(name, row->name, length) != 0 ||
		    strcmp(symbol_file_name(module), row->module) != 0 || count_arguments(name) != row->arguments)
			continue;
		buffer_append_text(text, row->outer);
		if (row->arguments > row->own_arguments)
			buffer_printf(text, "`%u", row->arguments - row->own_arguments);
		buffer_append_text(text, "+");
		return;
	}
}

/** names.h reads arguments as "[[A],[B]]". */
static void append_with_double_brackets(struct buffer *text, const char *name)
{
	for (const char *at = name; *at;) {
		size_t kept = at[0] == '\\' && at[1] ? 2 : rank_length(at);
		const char *brackets = *at == '[' ? "[[" : *at == ']' ? "]]" : *at == ',' ? "],[" : NULL;
		if (kept || !brackets)
			buffer_append(text, at, kept ?: 1);
		else
			buffer_append_text(text, brackets);
		at += kept ?: 1;
	}
}

void event_names_append_method(struct buffer *text, const char *type, const char *method)
{
	AUTO(buffer_deinit) struct buffer full_type = { 0 };
	append_with_double_brackets(&full_type, type);
	AUTO(drop_memory) char *full_name = xasprintf("%s%s%s", buffer_text(&full_type), *type ? "." : "", method);
	names_append_method(text, buffer_text(&full_type), full_name);
}

void event_names_append_type(struct buffer *text, const char *name, const char *module)
{
	AUTO(buffer_deinit) struct buffer full = { 0 };
	append_known_outer(&full, name, module);
	append_with_double_brackets(&full, name);
	size_t start = text->size;
	names_append_type(text, buffer_text(&full));
	if (strstr(buffer_text(text) + start, "[[")) {
		text->size = start;
		buffer_append_text(text, name);
	}
}

/** Without PerfView's " (Bytes > 10K,Ptrs,ElemSize=4)", or any part of that. */
static size_t length_without_notes(const char *name)
{
	static const char *const notes[] = { " (Bytes > ", " (Ptrs", " (NoPtrs" };
	for (size_t i = 0; i < ARRAY_LENGTH(notes); i++) {
		const char *found = strstr(name, notes[i]);
		if (found)
			return (size_t)(found - name);
	}
	return strlen(name);
}

/** Undoes what dotnet-gcdump does: it turns all square brackets into angles, and then every "<>" into "[]". */
static void append_as_in_events(struct buffer *text, const char *name, const char *end)
{
	size_t generated = 0; // the depth within a name of the compiler's, such as "<Run>d__3"
	for (const char *at = name; at < end; at++) {
		bool starts_name = at == name || strchr("+,<.", at[-1]);
		if (at[0] == '[' && at[1] == ']' && starts_name && isalnum((unsigned char)at[2])) {
			buffer_append_text(text, "<>");
			at++;
		} else if (*at == '<' && (starts_name || generated)) {
			buffer_append_u8(text, '<');
			generated++;
		} else if (*at == '>' && generated) {
			buffer_append_u8(text, '>');
			generated--;
		} else {
			buffer_append_u8(text, *at == '<' ? '[' : *at == '>' ? ']' : *at);
		}
	}
}

void event_names_append_gcdump_type(struct buffer *text, const char *name, const char *module)
{
	size_t length = length_without_notes(name);
	// With a space it is no .NET type, but a COM wrapper or something of JavaScript's.
	if (memchr(name, ' ', length)) {
		buffer_append(text, name, length);
		return;
	}
	AUTO(buffer_deinit) struct buffer original = { 0 };
	append_as_in_events(&original, name, name + length);
	event_names_append_type(text, buffer_text(&original), module);
}

bool event_names_is_delegate(const char *name)
{
	static const char *const patterns[] = {
		"System.Action",        "System.Action<*>",       "System.Func<*>",
		"System.*EventHandler", "System.EventHandler<*>", "System.Threading.*Callback",
	};
	for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++)
		if (fnmatch(patterns[i], name, 0) == 0)
			return true;
	return false;
}
