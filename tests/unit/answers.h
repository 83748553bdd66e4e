// Answers as a user reads them.
#pragma once

#include "query/render.h"

/** The caller frees the result. */
char *rendered(const struct answer *answer, enum answer_format format);
void assert_text_has(const char *text, const char *part);
