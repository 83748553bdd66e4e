// The files that dac_host runs from: the DAC that matches the target's runtime, and a loader and libraries that can
// run that DAC, which are the target's own wherever those can be had.
#pragma once

#include "clr/runtime.h"
#include "process/file_root.h"

#define DAC_MOST_LIBRARIES 8

struct dac_search {
	const struct runtime *runtime;
	const struct mappings *mappings;
	struct target_files files;
	const char *dac_path; // from the user, or NULL
};

struct dac_files {
	char *dac_name; // for messages
	int dac, host, loader;
	int libraries[DAC_MOST_LIBRARIES];
	size_t library_count;
};
#define DAC_FILES_NONE ((struct dac_files){ .dac = -1, .host = -1, .loader = -1 })

/** ERROR_OPAQUE_HEAP if the app is of a kind that comes without a DAC, and none was found. */
MUST_USE struct error *dac_files_init(struct dac_files *files, const struct dac_search *search);
void dac_files_deinit(struct dac_files *files);

/** Fails as dac_files_init() would, but copies no DAC. */
MUST_USE struct error *dac_files_check(const struct dac_search *search);
