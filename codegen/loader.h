// Puts object code into this process and takes it out again. Any number of threads may use one loader at once.
#pragma once

#include "codegen/abi.h"

#include <jitfuse/types.h>

typedef struct Loader Loader;

// Who is told of each kernel's name and address. perf reads them after `perf record -k 1` and `perf inject --jit`.
typedef enum { ANNOUNCE_TO_GDB = 1, ANNOUNCE_TO_PERF = 2 } Announcements;

typedef struct {
    KernelFunction function;
    void *tracker; // owns the code
} LoadedKernel;

// `announcements` is a set of Announcements, usually empty.
jit_status loader_create(unsigned announcements, Loader **loader, jit_error *error);
// Every kernel must have been unloaded. Accepts NULL.
void loader_destroy(Loader *loader);

// Loads a copy of an object for this host, which defines `symbol` and no other global name. Two kernels that are loaded
// at the same time must not share a symbol, so end it with a hash of the kernel's key and load each key once; a clash
// is an error. The symbol is free again after loader_unload.
jit_status loader_load(Loader *loader, const void *object, size_t size, const char *symbol, LoadedKernel *kernel,
                       jit_error *error);
// No thread may still be running the kernel. Zeroes `kernel`, and accepts a zeroed one.
void loader_unload(Loader *loader, LoadedKernel *kernel);
