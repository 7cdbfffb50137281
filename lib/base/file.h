// Writing whole files, and finding the files that a model refers to.
#pragma once

#include "lib/base/arena.h"

#include <stdbool.h>

typedef struct {
    const void *data;
    size_t size;
} Bytes;

// Writes the parts to a temporary file and renames it, so that `path` holds all of them or what it held before.
// A device or a pipe, such as /dev/stdout, is written directly.
jit_status file_write(Arena *scratch, const char *path, const Bytes *parts, int count, jit_error *error);

bool is_folder(const char *path);
const char *path_folder(Arena *arena, const char *path);
const char *path_base_name(const char *path);
bool path_is_within(const char *path, const char *folder);  // both real paths
bool path_has_suffix(const char *path, const char *suffix); // in either case

// The real path of `relative`, which must exist and, with every link followed, lie within `folder`.
jit_status path_within(Arena *arena, const char *folder, const char *relative, const char **path, jit_error *error);

// Makes the folder and its parents, for their owner alone, as far as it can: using the folder tells the rest.
void make_folders(Arena *scratch, const char *path);
