// Puts object code into this process and takes it out again, with no help from LLVM. These functions are thread-safe.
#pragma once

#include "codegen/abi.h"

#include <jitfuse/types.h>

// A relocatable ELF file, which defines one KernelFunction.
typedef struct {
    const char *symbol;
    const void *bytes;
    size_t size;
} Object;

// Who is told of each kernel's name and address. perf reads them after `perf record -k 1` and `perf inject --jit`.
typedef enum { ANNOUNCE_TO_GDB = 1, ANNOUNCE_TO_PERF = 2 } Announcements;

typedef struct {
    KernelFunction function;
    void *pages;
    size_t size;
    struct GdbEntry *gdb_entry; // NULL unless gdb was told
} LoadedKernel;

// The object must be for this host, and its bytes aligned to 8. It is not needed afterwards. `announcements` is a set
// of Announcements, usually empty.
jit_status loader_load(const Object *object, unsigned announcements, LoadedKernel *kernel, jit_error *error);
// No thread may still be running the kernel. Zeroes `kernel`, and accepts a zeroed one.
void loader_unload(LoadedKernel *kernel);
