// What is wrong with the threads, worst first.
#pragma once

#include "query/waits/wait_story.h"

/** Every thread's chain must have been prepared. Tells how many async calls will never resume. */
uint32_t thread_findings_add(struct wait_story *story);
