// What the agent needs to know of the processor.
#pragma once

#ifdef __x86_64__
#include "agent/cpu_x86_64.h"
#else
#error "the agent does not know this processor"
#endif
