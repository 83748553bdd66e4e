// What the subcommands of `trace` share.
#pragma once

#include "cli/tool.h"

enum trace_format {
	TRACE_NETTRACE,
	TRACE_SPEEDSCOPE,
	TRACE_CHROMIUM
};

extern const struct command trace_collect_command;

/** Leaves *@ret as it is without a --format. */
MUST_USE struct error *trace_format_parse(const struct arguments *arguments, enum trace_format *ret);

/** Writes the trace @input in @format, to @output with its extension changed to the format's. */
MUST_USE struct error *trace_convert(const struct arguments *arguments, const char *input, const char *output,
				     enum trace_format format);
