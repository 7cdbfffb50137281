// Writing whole files, and finding the files that a model refers to.
#pragma once

#include "lib/base/list.h"

#include <stdbool.h>

typedef struct {
    const void *data;
    size_t size;
} Bytes;

typedef struct {
    const char *path;
    const Bytes *parts;
    int part_count;
} FileToWrite;

typedef LIST(FileToWrite) FilesToWrite;

// Writes every file under a temporary name, and only then renames them, in order. So a failure to write leaves each
// path with what it held before. A stream is written directly.
jit_status files_write(Arena *scratch, FilesToWrite files, jit_error *error);
jit_status file_write(Arena *scratch, const char *path, const Bytes *parts, int count, jit_error *error);

// Up to `size` bytes from the start of a regular file, and none if it cannot be read.
Bytes file_head(Arena *arena, const char *path, size_t size);

// Whether the path leads to something that must not be replaced: a device, a pipe, or standard output.
bool is_stream(const char *path);
// Whether two paths lead to one file, by whatever links, or would if it were created.
bool is_same_file(Arena *scratch, const char *a, const char *b);
bool is_folder(const char *path);
const char *path_folder(Arena *arena, const char *path);
const char *path_base_name(const char *path);
bool path_is_within(const char *path, const char *folder);  // both real paths
bool path_has_suffix(const char *path, const char *suffix); // in either case

// The real path of `relative`, which must exist and, with every link followed, lie within `folder`.
jit_status path_within(Arena *arena, const char *folder, const char *relative, const char **path, jit_error *error);

// Creates the folder and its parents, accessible only to their owner. It reports no error; a failure shows when the
// folder is used.
void make_folders(Arena *scratch, const char *path);

typedef LIST(const char *) FileNames;
// The names in a folder that do not start with a dot, sorted, with runs of digits in the order of their numbers.
jit_status list_folder(Arena *arena, const char *folder, FileNames *names, jit_error *error);

// JIT_ERR_IO, with the path and what errno says.
jit_status fail_on_file(const char *path, jit_error *error);
