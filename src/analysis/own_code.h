// Whose code a frame is, and a profile with the program's own frames alone.
#pragma once

#include "model/profile.h"

/** Stands for a stack that has no frame of the program's. */
#define FRAME_NO_OWN_CODE "<framework only>"

/** "own", "framework", "own-native", "native", or "none" for a frame that stands for no code. */
const char *frame_code_name(const struct frame *frame);

/**
 * A profile without samples, whose stacks are those of @profile with only the program's own frames. *@images is the
 * stack that each became, to free(). A lone frame that stands for no code, such as <untracked>, stays.
 */
NEVER_NULL struct profile *profile_of_own_code(const struct profile *profile, uint32_t **images);
