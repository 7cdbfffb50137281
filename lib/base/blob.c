#include "lib/base/blob.h"

#include "lib/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER_SIZE = 64 }; // owned bytes follow the header, on a cache line of their own

static void release(void *resource) {
    Blob *blob = resource;
    if (atomic_fetch_sub(&blob->references, 1) > 1) return;
    if (blob->kind == BLOB_MAPPED) munmap(blob->data, blob->size);
    free(blob);
}

Blob *blob_create(Arena *owner, size_t size) {
    Blob *blob = heap_alloc(size > PTRDIFF_MAX ? size : HEADER_SIZE + size, HEADER_SIZE);
    *blob = (Blob){(char *)blob + HEADER_SIZE, size, BLOB_OWNED, 1};
    arena_defer(owner, release, blob);
    return blob;
}

Blob *blob_borrow(Arena *owner, const void *data, size_t size) {
    Blob *blob = blob_create(owner, 0);
    *blob = (Blob){(void *)data, size, BLOB_BORROWED, 1};
    return blob;
}

static jit_status map_open_file(int file, const char *path, size_t limit, Blob *blob, jit_error *error) {
    struct stat status;
    if (fstat(file, &status)) return fail(error, JIT_ERR_IO, "%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode)) return fail(error, JIT_ERR_IO, "%s: not a regular file", path);
    size_t size = (size_t)status.st_size;
    if (size > limit)
        return fail(error, JIT_ERR_LIMIT, "%s: %zu bytes is past the limit of %zu MiB", path, size, limit >> 20);
    if (!size) return JIT_OK; // mmap refuses a length of 0
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED) return fail(error, JIT_ERR_IO, "%s: %s", path, strerror(errno));
    *blob = (Blob){data, size, BLOB_MAPPED, 1};
    return JIT_OK;
}

jit_status blob_map(Arena *owner, const char *path, size_t limit, Blob **blob, jit_error *error) {
    *blob = blob_create(owner, 0);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // opening a FIFO must not wait for a writer
    if (file < 0) return fail(error, JIT_ERR_IO, "%s: %s", path, strerror(errno));
    jit_status status = map_open_file(file, path, limit, *blob, error);
    close(file);
    return status;
}

void blob_hold(Arena *holder, Blob *blob) {
    atomic_fetch_add(&blob->references, 1);
    arena_defer(holder, release, blob);
}
