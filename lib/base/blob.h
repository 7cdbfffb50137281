// Immutable, reference-counted bytes: owned, mapped from a file, or borrowed from the caller.
// Each function that makes a blob gives its one reference to `owner`.
#pragma once

#include "lib/base/arena.h"

#include <stdatomic.h>

typedef enum { BLOB_OWNED, BLOB_MAPPED, BLOB_BORROWED } BlobKind;

typedef struct {
    void *data;
    size_t size;
    BlobKind kind;
    atomic_int references;
} Blob;

Blob *blob_create(Arena *owner, size_t size); // uninitialized: fill it before sharing it
Blob *blob_borrow(Arena *owner, const void *data, size_t size);
// Maps a whole regular file. Errors name the path; a file above `limit` bytes is refused.
jit_status blob_map(Arena *owner, const char *path, size_t limit, Blob **blob, jit_error *error);
void blob_hold(Arena *holder, Blob *blob);
