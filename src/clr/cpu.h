// What the runtime and its libraries do differently on each processor.
#pragma once

#include "process/memory.h"

#if defined(__x86_64__)
#define CPU_LOADER "ld-linux-x86-64.so.2"
#define CPU_TRIPLET "x86_64-linux-gnu"
#define CPU_RUNTIME_ID "linux-x64"
#define CPU_AUDIT_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define CPU_LOADER "ld-linux-aarch64.so.1"
#define CPU_TRIPLET "aarch64-linux-gnu"
#define CPU_RUNTIME_ID "linux-arm64"
#define CPU_AUDIT_ARCH AUDIT_ARCH_AARCH64
#elif defined(__arm__)
// A soft-float system, such as Tizen, has the second.
#define CPU_LOADER (access("/lib/ld-linux-armhf.so.3", F_OK) == 0 ? "ld-linux-armhf.so.3" : "ld-linux.so.3")
#define CPU_TRIPLET "arm-linux-gnueabihf"
#define CPU_RUNTIME_ID "linux-arm"
#define CPU_AUDIT_ARCH AUDIT_ARCH_ARM
#else
#error "heapwhy does not know this processor"
#endif

/** If @code is a precode, the stub that stands for a method until and after it is compiled: its MethodDesc. Else 0. */
uint64_t cpu_method_of_precode(struct memory *memory, uint64_t code);
