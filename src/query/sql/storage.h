// All that SQLite gets of the operating system: memory within our budget, and scratch files for what does not fit.
// It cannot open a file by name, nor load a library.
#pragma once

#include <sqlite3.h>

#include "base/error.h"

/** An empty database. Close *@ret whether or not this succeeds. */
MUST_USE struct error *sql_storage_open(sqlite3 **ret);

/** Fits SQLite, for the whole process, into the memory that is left now. */
void sql_storage_fit_to_budget(void);

/** Why this thread's last use of a scratch file failed, for the caller to own; or NULL. */
struct error *sql_storage_take_failure(void);
