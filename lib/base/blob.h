// Immutable, reference-counted bytes: owned, mapped from a private file, or borrowed from the caller.
// Each function that makes a blob gives its one reference to `owner`.
#pragma once

#include "lib/base/arena.h"

#include <stdatomic.h>

typedef enum {
    BLOB_OWNED,
    BLOB_PAGES,  // whole pages of its own, which blob_evict can move to a file
    BLOB_PINNED, // the same while they are being moved, or once that has failed
    BLOB_MAPPED,
    BLOB_BORROWED,
} BlobKind;

typedef struct {
    void *data;
    size_t size;
    _Atomic(BlobKind) kind;
    atomic_int references;
} Blob;

Blob *blob_create(Arena *owner, size_t size);           // uninitialized: fill it before sharing it
Blob *blob_create_evictable(Arena *owner, size_t size); // the same, for weights
Blob *blob_borrow(Arena *owner, const void *data, size_t size);
void blob_hold(Arena *holder, Blob *blob);

// Both of these take a whole regular file as it is now: nothing that happens to the file later changes the blob. Errors
// name the path, and a file above `limit` bytes is refused.

// Reads the file into memory.
jit_status blob_read(Arena *owner, const char *path, size_t limit, Blob **blob, jit_error *error);
// For weights. Maps a private copy on disk, so that a part takes memory only while it is in use. A file that is small,
// or for which no disk has room, is read instead.
jit_status blob_map(Arena *owner, const char *path, size_t limit, Blob **blob, jit_error *error);
// The same with no copy, for a user who has promised that nothing will write to the file.
jit_status blob_map_original(Arena *owner, const char *path, Blob **blob, jit_error *error);
// Gives back the memory of these bytes of a mapped or evictable blob. They come back from the disk if anything reads
// them again.
void blob_evict(Blob *blob, const void *data, size_t size);
