// A place in the target's code: one entry of a stack.
#pragma once

#include "base/vec.h"

/** The strings belong to whatever holds the frame, and come from the target. */
struct frame {
	const char *function; // "Shop.Cart.Pay": async methods and lambdas under their source names
	const char *assembly; // "Shop.Api", or "" if unknown
	const char *file;     // as the PDB has it, or NULL
	uint32_t line;        // 0 without a file
	bool in_framework;
};
DEFINE_VEC(frame_vec, struct frame);

/** The file without its folders. @frame must have one. */
static inline const char *frame_file_name(const struct frame *frame)
{
	const char *name = frame->file;
	for (const char *at = name; *at; at++)
		if (*at == '/' || *at == '\\')
			name = at + 1;
	return name;
}

/** Whether @frame is in a shared library, as opposed to an assembly or a program. */
static inline bool frame_is_in_library(const struct frame *frame)
{
	const char *suffix = strstr(frame->assembly, ".so");
	return suffix && (!suffix[strlen(".so")] || suffix[strlen(".so")] == '.');
}
