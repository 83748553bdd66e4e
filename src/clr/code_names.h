// Names the methods and types of a process that keeps running, through its DAC. For one thread.
#pragma once

#include "model/frame.h"
#include "process/process.h"
#include "symbols/symbols.h"

struct code_names;

/** @dac_path may be NULL. All three must outlive it. */
MUST_USE struct error *code_names_create(const struct process *process, const char *dac_path, struct symbols *symbols,
					 struct code_names **ret);
/** Accepts NULL. */
void code_names_destroy(struct code_names *names);

/** Makes it see what has been loaded or compiled meanwhile. Say if anything @was_unloaded. */
MUST_USE struct error *code_names_refresh(struct code_names *names, bool was_unloaded);

// The strings that these give last as long as @names. What has no name gets NULL.

/** Fills the zeroed @frames and @other_lines (symbols/other_lines.h, or NULL), one for each of @return_addresses. */
MUST_USE struct error *code_names_find_methods(struct code_names *names, const struct u64_vec *return_addresses,
					       struct frame *frames, const char **other_lines);

MUST_USE struct error *code_names_find_types(struct code_names *names, const struct u64_vec *method_tables,
					     const char **types);
