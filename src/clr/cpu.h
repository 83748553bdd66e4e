// What the runtime and its libraries do differently on each processor.
#pragma once

#include "process/memory.h"

#if defined(__x86_64__)
#define CPU_LOADER "ld-linux-x86-64.so.2"
#define CPU_TRIPLET "x86_64-linux-gnu"
#define CPU_RUNTIME_ID "linux-x64"
#define CPU_AUDIT_ARCH AUDIT_ARCH_X86_64
#else
#error "heapwhy reads x86-64 processes only"
#endif

/** If @code is a precode, the stub that stands for a method until and after it is compiled: its MethodDesc. Else 0. */
uint64_t cpu_method_of_precode(struct memory *memory, uint64_t code);
