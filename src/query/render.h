// Writes an answer as text, JSON or CSV, a piece at a time, so that a table of millions of rows needs no second copy.
#pragma once

#include "query/answer.h"

struct render_target {
	int fd;
	const char *name; // for the message if writing fails
	enum answer_format format;
	bool colour;
};

/** Warnings are part of the JSON only: with text and CSV the caller shows them. */
MUST_USE struct error *render_answer(const struct answer *answer, const struct render_target *target);
