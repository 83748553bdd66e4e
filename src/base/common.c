#include "base/common.h"

#include <stdio.h>

static void *checked(void *memory)
{
	if (memory)
		return memory;
	fputs("heapwhy: out of memory\n  Raise the memory limit, or run heapwhy outside the container.\n", stderr);
	_exit(1);
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
	return checked(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

char *xstrdup(const char *text)
{
	return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *xvasprintf(const char *format, va_list arguments)
{
	char *text = NULL;
	return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	return FORMATTED(format);
}
