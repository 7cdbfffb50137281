// We cannot map a model's file directly: rewriting the file would change the weights, and truncating it would raise
// SIGBUS. Reading it into memory would hold packed weights twice, since a later plan may need the originals. So
// blob_map copies the file to an unlinked temporary file, which nobody else can write, and maps that.
#include "lib/base/blob.h"

#include "lib/base/arithmetic.h"
#include "lib/base/error.h"
#include "lib/base/file.h"
#include "lib/base/list.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { HEADER_SIZE = 64 };             // owned bytes follow the header, on a cache line of their own
enum { SMALLEST_MAPPED = 64 << 10 };   // below this, whole pages are too coarse to save much
enum { SMALLEST_EVICTABLE = 1 << 20 }; // each takes a mapping, of which a process has only so many

static void release(void *resource) {
    Blob *blob = resource;
    if (atomic_fetch_sub(&blob->references, 1) > 1) return;
    if (blob->kind != BLOB_OWNED && blob->kind != BLOB_BORROWED) munmap(blob->data, blob->size);
    free(blob);
}

Blob *blob_create(Arena *owner, size_t size) {
    Blob *blob = heap_alloc(size > PTRDIFF_MAX ? size : HEADER_SIZE + size, HEADER_SIZE);
    *blob = (Blob){(char *)blob + HEADER_SIZE, size, BLOB_OWNED, 1};
    arena_defer(owner, release, blob);
    return blob;
}

Blob *blob_create_evictable(Arena *owner, size_t size) {
    if (size < SMALLEST_EVICTABLE) return blob_create(owner, size);
    Blob *blob = blob_create(owner, 0);
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return blob_create(owner, size);
    *blob = (Blob){data, size, BLOB_PAGES, 1};
    return blob;
}

Blob *blob_borrow(Arena *owner, const void *data, size_t size) {
    Blob *blob = blob_create(owner, 0);
    *blob = (Blob){(void *)data, size, BLOB_BORROWED, 1};
    return blob;
}

void blob_hold(Arena *holder, Blob *blob) {
    atomic_fetch_add(&blob->references, 1);
    arena_defer(holder, release, blob);
}

// ---- The private copy

// Creates an unlinked file and returns its descriptor, or -1. It rejects a folder that is held in memory, such as
// tmpfs, since that would save nothing.
static int create_on_disk(const char *folder) {
    struct statfs disk;
    if (!folder || statfs(folder, &disk) || disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC) return -1;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.jitfuse-XXXXXX", folder);
    int file = mkostemp(path, O_CLOEXEC); // O_TMPFILE would do, but containers' file systems often lack it
    if (file >= 0) unlink(path);
    return file;
}

// What is to be copied: `data`, or if that is NULL a file, which passes through a buffer of PIECE_BYTES.
typedef struct {
    size_t size;
    const char *data;
    int file;
    char *buffer;
} Original;

// Linux caches a file in units as large as its writes, and larger units are quicker to fill and to map. sendfile would
// spare the buffer, but writes 64 KiB at a time.
enum { PIECE_BYTES = 512 << 10 };

static ssize_t copy_piece(int to, const Original *from, size_t done) {
    if (from->data) return write(to, from->data + done, from->size - done);
    ssize_t count =
        pread(from->file, from->buffer, (size_t)min64(PIECE_BYTES, (int64_t)(from->size - done)), (off_t)done);
    return count <= 0 ? count : write(to, from->buffer, (size_t)count);
}

static bool copy_contents(int to, const Original *from) {
    struct rlimit largest; // writing past it raises SIGXFSZ
    if (getrlimit(RLIMIT_FSIZE, &largest) || from->size > largest.rlim_cur) return false;
    if (!from->data && !ioctl(to, FICLONE, from->file)) return true; // Btrfs and XFS share the blocks until one changes
    if (fallocate(to, 0, 0, (off_t)from->size) && errno == ENOSPC) return false; // on ext4, quicker than growing
    for (size_t done = 0; done < from->size;) {
        ssize_t count = TEMP_FAILURE_RETRY(copy_piece(to, from, done));
        if (count <= 0) return false;
        done += (size_t)count;
    }
    return true;
}

// Returns NULL if no disk has room.
static void *map_private_copy(Original original) {
    const char *folders[] = {secure_getenv("TMPDIR"), "/var/tmp"};
    for (int i = 0; i < COUNT_OF(folders); i++) {
        int copy = create_on_disk(folders[i]);
        if (copy < 0) continue;
        void *mapped =
            copy_contents(copy, &original) ? mmap(NULL, original.size, PROT_READ, MAP_PRIVATE, copy, 0) : MAP_FAILED;
        close(copy);
        if (mapped != MAP_FAILED) return mapped;
    }
    return NULL;
}

// The copy takes the place of the pages in one step, so other threads may go on reading them.
static void move_to_disk(Blob *blob) {
    if (!atomic_compare_exchange_strong(&blob->kind, &(BlobKind){BLOB_PAGES}, BLOB_PINNED)) return;
    void *copy = map_private_copy((Original){blob->size, .data = blob->data});
    if (!copy) return;
    if (mremap(copy, blob->size, blob->size, MREMAP_MAYMOVE | MREMAP_FIXED, blob->data) == MAP_FAILED)
        munmap(copy, blob->size);
    else
        blob->kind = BLOB_MAPPED;
}

void blob_evict(Blob *blob, const void *data, size_t size) {
    move_to_disk(blob);
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)data % page;
    if (blob->kind == BLOB_MAPPED && size >= skipped + page)
        madvise((char *)data + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

// ---- Files

static jit_status fail_as_changed(const char *path, jit_error *error) {
    return fail(error, JIT_ERR_IO, "%s: the file changed while it was being read", path);
}

static jit_status read_contents(int file, const char *path, const Blob *blob, jit_error *error) {
    for (size_t done = 0; done < blob->size;) {
        ssize_t count = TEMP_FAILURE_RETRY(pread(file, (char *)blob->data + done, blob->size - done, (off_t)done));
        if (count <= 0) return count ? fail_on_file(path, error) : fail_as_changed(path, error);
        done += (size_t)count;
    }
    return JIT_OK;
}

typedef enum { READ_FILE, MAP_COPY, MAP_ORIGINAL } Taking;

// Returns NULL if the file is to be read.
static void *map_file(Arena *scratch, int file, size_t size, Taking taking) {
    if (taking == READ_FILE || size < SMALLEST_MAPPED) return NULL;
    if (taking == MAP_COPY)
        return map_private_copy((Original){size, .file = file, .buffer = NEW(scratch, char, PIECE_BYTES)});
    void *mapped = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    return mapped == MAP_FAILED ? NULL : mapped;
}

static jit_status take_open_file(Arena *owner, int file, const char *path, size_t limit, Taking taking, Blob **blob,
                                 jit_error *error) {
    struct stat before, after;
    if (fstat(file, &before)) return fail_on_file(path, error);
    if (!S_ISREG(before.st_mode)) return fail(error, JIT_ERR_IO, "%s: not a regular file", path);
    size_t size = (size_t)before.st_size;
    if (size > limit)
        return fail(error, JIT_ERR_LIMIT, "%s: %zu bytes is past the limit of %zu MiB", path, size, limit >> 20);
    *blob = blob_create(owner, 0);
    Arena *scratch = arena_create(owner);
    void *mapped = map_file(scratch, file, size, taking);
    arena_release(scratch);
    if (mapped) {
        **blob = (Blob){mapped, size, BLOB_MAPPED, 1};
    } else {
        *blob = blob_create(owner, size);
        TRY(read_contents(file, path, *blob, error));
    }
    if (fstat(file, &after)) return fail_on_file(path, error);
    bool is_unchanged = after.st_size == before.st_size && after.st_mtim.tv_sec == before.st_mtim.tv_sec &&
                        after.st_mtim.tv_nsec == before.st_mtim.tv_nsec;
    return is_unchanged ? JIT_OK : fail_as_changed(path, error);
}

static void close_file(void *file) {
    if (*(int *)file >= 0) close(*(int *)file);
}

static jit_status take_file(Arena *owner, const char *path, size_t limit, Taking taking, Blob **blob,
                            jit_error *error) {
    Arena *scratch = arena_create(owner);
    int *file = COPY(scratch, int, &(int){-1}, 1);
    arena_defer(scratch, close_file, file);
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // opening a FIFO must not wait for a writer
    jit_status status =
        *file < 0 ? fail_on_file(path, error) : take_open_file(owner, *file, path, limit, taking, blob, error);
    arena_release(scratch);
    return status;
}

jit_status blob_read(Arena *owner, const char *path, size_t limit, Blob **blob, jit_error *error) {
    return take_file(owner, path, limit, READ_FILE, blob, error);
}

jit_status blob_map(Arena *owner, const char *path, size_t limit, Blob **blob, jit_error *error) {
    return take_file(owner, path, limit, MAP_COPY, blob, error);
}

jit_status blob_map_original(Arena *owner, const char *path, Blob **blob, jit_error *error) {
    return take_file(owner, path, SIZE_MAX, MAP_ORIGINAL, blob, error);
}
