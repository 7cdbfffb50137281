// Kernels' objects, kept between processes in a folder; with no folder, each function does nothing.
// Whatever goes wrong with an entry or the disk costs only a recompile, so only the folder's safety is ever an error.
#pragma once

#include "codegen/target.h"
#include "jit/cache/table.h"

typedef struct {
    const char *folder; // may be NULL
    int64_t most_bytes;
    const Target *target;
} DiskCache;

typedef struct {
    const char *symbol;
    const void *bytes;
    size_t size;
} Object;

// Makes the folder if need be. It holds code that we will run, so one that others can write to is refused.
jit_status disk_cache_open(Arena *scratch, const DiskCache *cache, jit_error *error);

bool disk_cache_read(Arena *arena, const DiskCache *cache, Digest kernel, Object *object);
// Also keeps the folder within cache->most_bytes.
void disk_cache_write(Arena *scratch, const DiskCache *cache, Digest kernel, const Object *object);
