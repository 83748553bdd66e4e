// Which .NET runtime a process has loaded.
#pragma once

#include "process/memory.h"
#include "process/process.h"

#define RUNTIME_OLDEST_MAJOR 6
#define RUNTIME_NEWEST_MAJOR 10

#define RUNTIME_FILE "libcoreclr.so"
#define RUNTIME_DAC_ID_SIZE 20

enum runtime_form {
	RUNTIME_ABSENT,
	RUNTIME_LIBRARY,    // libcoreclr.so, whether shared or the app's own
	RUNTIME_IN_PROGRAM, // the same code, in a self-contained single-file app
	RUNTIME_NATIVE_AOT, // which has no DAC, no profiler interface and no version stamp
};

struct runtime {
	enum runtime_form form;
	bool on_musl;
	const char *path; // of the file that it is in; belongs to the mappings
	uint64_t base;
	unsigned major;   // 0 if unknown
	char version[48]; // "8.0.15", or "" if unknown
	char build[128];  // "@(#)Version 8.0.1525.16413 @Commit: ...", which its DAC carries too; or ""
	bool knows_dac_id;
	uint8_t dac_id[RUNTIME_DAC_ID_SIZE]; // the ELF build id of its DAC
};

/** Needs no right to read the process's memory. */
enum runtime_form runtime_form_of(const struct process *process);

/** False if there is none. */
bool runtime_identify(const struct mappings *mappings, struct memory *memory, struct runtime *ret);

/** The same without the memory. A library's version can then only come from its folder's name. */
bool runtime_identify_by_files(const struct process *process, struct runtime *ret);

/** Copies the build stamp among @bytes to @build, or gives false. */
bool runtime_find_build(const void *bytes, size_t size, char *build, size_t capacity);
