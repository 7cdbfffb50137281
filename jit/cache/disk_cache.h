// Keeps kernels' object code in a folder, so that later processes need not compile it again. With no folder, each
// function does nothing. A damaged entry or a disk error only causes a recompile. The one error reported is an unsafe
// folder.
#pragma once

#include "codegen/loader.h"
#include "codegen/target.h"
#include "jit/cache/table.h"

typedef struct {
    const char *folder; // may be NULL
    int64_t most_bytes;
    const Target *target;
} DiskCache;

// Creates the folder if necessary. We will execute what it holds, so a folder that other users can write to is refused.
jit_status disk_cache_open(Arena *scratch, const DiskCache *cache, jit_error *error);

bool disk_cache_read(Arena *arena, const DiskCache *cache, Digest kernel, Object *object);
// Also keeps the folder within cache->most_bytes.
void disk_cache_write(Arena *scratch, const DiskCache *cache, Digest kernel, const Object *object);
