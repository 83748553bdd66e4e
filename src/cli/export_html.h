// `export --format html`.
#pragma once

#include "base/file.h"
#include "base/output_file.h"
#include "cli/command.h"

/** Writes the report to @output, and publishes it. */
MUST_USE struct error *export_html(const struct arguments *arguments, struct output_file *output);
