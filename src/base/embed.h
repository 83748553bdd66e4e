// Files that the build puts into the executable.
#pragma once

#include "base/reader.h"

/** Defines @name(), which gives a reader over the bytes of the file at @path. */
#define EMBED_FILE(name, path)                                                                     \
	extern const uint8_t name##_start[] __attribute__((visibility("hidden")));                 \
	extern const uint8_t name##_end[] __attribute__((visibility("hidden")));                   \
	static struct reader name(void)                                                            \
	{                                                                                          \
		return reader_over(name##_start, (uintptr_t)name##_end - (uintptr_t)name##_start); \
	}                                                                                          \
	__asm__(".pushsection .rodata\n" #name "_start: .incbin \"" path "\"\n" #name "_end:\n.popsection\n")
