// The settings in a running app's runtimeconfig.json, which lies beside its assembly or in its bundle.
#pragma once

#include <jansson.h>

#include "process/process.h"

/** Its `configProperties`, to json_decref(); or NULL. */
json_t *app_config_read(const struct process *process);

/** The file name of the app's own assembly, to free(), if it is in a bundle; else NULL. */
char *app_config_find_bundled_assembly(const struct process *process);
