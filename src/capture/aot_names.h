// Names in a Native AOT program, whose events give types by address alone. They are the compiler's own
// symbols, from the program or its debug file: "shop_Shop_Order" for Shop.Order of the assembly shop.
#pragma once

#include "process/process.h"

struct aot_names;

/** NULL unless @process is such a program. @folder is the user's --symbols, or NULL. Both must outlive it. */
struct aot_names *aot_names_create(const struct process *process, const char *folder);
/** Accepts NULL. */
void aot_names_destroy(struct aot_names *names);

static inline void drop_aot_names(struct aot_names **names)
{
	aot_names_destroy(*names);
}

/** The type with that method table, or NULL. It lasts as long as @names, which may be NULL. */
const char *aot_names_type(struct aot_names *names, uint64_t table, bool *is_framework);

/** Whether the program has its symbols at hand. */
bool aot_names_exist(struct aot_names *names);

/** Whether a frame of the program is in .NET's libraries. */
bool aot_is_framework_symbol(const char *symbol);

/** Whether it is in the GC, which is written in C++. */
bool aot_is_gc_symbol(const char *symbol);
