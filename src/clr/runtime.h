// Which .NET runtime a process has loaded.
#pragma once

#include "base/error.h"
#include "process/mappings.h"
#include "process/memory.h"

#define RUNTIME_OLDEST_MAJOR 6
#define RUNTIME_NEWEST_MAJOR 10

struct runtime {
	const char *path; // of libcoreclr.so; belongs to the mappings
	uint64_t base;
	unsigned major;   // 0 if unknown
	char version[48]; // "8.0.15", or "" if unknown
	char build[128];  // "@(#)Version 8.0.1525.16413 @Commit: ...", which its DAC carries too; or ""
};

bool runtime_is_loaded(const struct mappings *mappings);

/** False if there is none. Without @memory, the version can only come from the folder's name. */
bool runtime_identify(const struct mappings *mappings, struct memory *memory, struct runtime *ret);

/** Copies the build stamp among @bytes to @build, or gives false. */
bool runtime_find_build(const void *bytes, size_t size, char *build, size_t capacity);
