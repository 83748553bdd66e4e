// The files inside a single-file app. Its program is a host, then the files, then their list, as
// src/installer/managed/Microsoft.NET.HostModel/Bundle of dotnet/runtime writes them.
#pragma once

#include "base/common.h"

/** A copy in memory of the file that @program holds under @name, or -1. @program may be any file, or -1. */
int bundle_extract(int program, const char *name);

/** Its file that ends in @suffix, the first if there are several, to free(); or NULL. */
char *bundle_find_name(int program, const char *suffix);

/** Whether @program is the launcher that the SDK gives an app, with or without files in it. */
bool bundle_is_host(int program);
