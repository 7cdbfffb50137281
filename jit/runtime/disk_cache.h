// Kernels' objects, kept between processes in the folder options->cache_dir; with none, each function does nothing.
// Whatever goes wrong with an entry or the disk costs only a recompile, so only the folder's safety is ever an error.
#pragma once

#include "jit/runtime/options.h"
#include "jit/runtime/table.h"

typedef struct {
    const char *symbol;
    const void *bytes;
    size_t size;
} Object;

// Makes the folder if need be. It holds code that we will run, so one that others can write to is refused.
jit_status disk_cache_open(Arena *scratch, const jit_options *options, jit_error *error);

bool disk_cache_read(Arena *arena, const jit_options *options, Digest kernel, Object *object);
// Also keeps the folder within options->cache_bytes.
void disk_cache_write(Arena *scratch, const jit_options *options, Digest kernel, const Object *object);
