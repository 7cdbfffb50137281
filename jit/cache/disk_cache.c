// Each entry is one file, named after its key. It holds a checksum (of the key and the rest of the file), the
// NUL-terminated symbol, and the object code. A writer uses a temporary name and then renames, so a reader never sees a
// partial entry.
#include "jit/cache/disk_cache.h"

#include "build_digest.h"
#include "lib/base/error.h"
#include "lib/base/file.h"
#include "lib/base/list.h"
#include "lib/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".kernel"
enum { KEY_DIGITS = 32, LARGEST_ENTRY = 64 << 20 };

static bool is_ours_alone(const struct stat *status) {
    return (status->st_uid == geteuid() || status->st_uid == 0) && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

jit_status disk_cache_open(Arena *scratch, const DiskCache *cache, jit_error *error) {
    if (!cache->folder) return JIT_OK;
    make_folders(scratch, cache->folder);
    struct stat status;
    if (stat(cache->folder, &status) || is_ours_alone(&status)) return JIT_OK;
    return fail(error, JIT_ERR_IO, "the cache folder %s is refused: it would hold code, and others can write to it",
                cache->folder);
}

// BUILD_DIGEST covers the library's sources.
static Digest entry_key(const DiskCache *cache, Digest kernel) {
    const char *parts[] = {BUILD_DIGEST, BUILD_LLVM_VERSION, cache->target->triple, cache->target->cpu,
                           cache->target->features};
    for (int i = 0; i < COUNT_OF(parts); i++) kernel = digest_add(kernel, parts[i], strlen(parts[i]));
    return kernel;
}

static char *entry_path(Arena *arena, const DiskCache *cache, Digest key) {
    return arena_printf(arena, "%s/%016" PRIx64 "%016" PRIx64 SUFFIX, cache->folder, key.high, key.low);
}

static void close_file(void *file) { close(*(int *)file); }

// Checks the file after opening it, and not its path, so that nobody can replace it between the check and the read.
bool disk_cache_read(Arena *arena, const DiskCache *cache, Digest kernel, Object *object) {
    if (!cache->folder) return false;
    Digest key = entry_key(cache, kernel), checksum;
    int *file = NEW(arena, int, 1);
    *file = open(entry_path(arena, cache, key), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (*file < 0) return false;
    arena_defer(arena, close_file, file);
    struct stat status;
    if (fstat(*file, &status) || !S_ISREG(status.st_mode) || !is_ours_alone(&status)) return false;
    if (status.st_size <= (off_t)sizeof checksum || status.st_size > LARGEST_ENTRY) return false;
    size_t size = (size_t)status.st_size - sizeof checksum;
    char *rest = NEW(arena, char, size);
    if (read(*file, &checksum, sizeof checksum) != sizeof checksum || read(*file, rest, size) != (ssize_t)size ||
        !digests_equal(checksum, digest_add(key, rest, size)))
        return false;
    size_t symbol_size = strlen(rest) + 1;
    *object = (Object){rest, rest + symbol_size, size - symbol_size};
    futimens(*file, NULL); // marks it as used
    return true;
}

typedef struct {
    const char *name;
    int64_t bytes, used_at;
} CachedFile;

// Matches entries, and the temporary files that a killed writer left behind. Other files in the folder never match.
static bool is_entry_name(const char *name) {
    return strspn(name, "0123456789abcdef") == KEY_DIGITS && !strncmp(name + KEY_DIGITS, SUFFIX, strlen(SUFFIX));
}

static int by_last_use(const void *a, const void *b) {
    int64_t first = ((const CachedFile *)a)->used_at, second = ((const CachedFile *)b)->used_at;
    return (first > second) - (first < second);
}

static void close_folder(void *folder) { closedir(folder); }

// Removes the least recently used entries until the rest fit in `limit` bytes.
static void trim(Arena *scratch, const char *path, int64_t limit) {
    DIR *folder = opendir(path);
    int descriptor = folder ? dirfd(folder) : -1;
    if (descriptor < 0) return;
    arena_defer(scratch, close_folder, folder);
    LIST(CachedFile) files = {0};
    int64_t total = 0;
    for (struct dirent *item; (item = readdir(folder));) {
        struct stat status;
        if (!is_entry_name(item->d_name) || fstatat(descriptor, item->d_name, &status, AT_SYMLINK_NOFOLLOW)) continue;
        const char *name = arena_string(scratch, item->d_name, strlen(item->d_name));
        int64_t microseconds = status.st_mtim.tv_sec * 1000000 + status.st_mtim.tv_nsec / 1000;
        PUSH(scratch, &files, (CachedFile){name, status.st_size, microseconds});
        total += status.st_size;
    }
    if (!files.count || total <= limit) return;
    qsort(files.items, (size_t)files.count, sizeof(CachedFile), by_last_use);
    for (int i = 0; i < files.count && total > limit; i++) {
        unlinkat(descriptor, files.items[i].name, 0);
        total -= files.items[i].bytes;
    }
}

// Only its owner can write an entry, whatever the umask; the folder's mode decides who can read it.
void disk_cache_write(Arena *scratch, const DiskCache *cache, Digest kernel, const Object *object) {
    if (!cache->folder) return;
    Text rest = {.arena = scratch};
    text_append(&rest, object->symbol, strlen(object->symbol) + 1);
    text_append(&rest, object->bytes, object->size);
    Digest key = entry_key(cache, kernel), checksum = digest_add(key, rest.data, rest.size);
    const char *path = entry_path(scratch, cache, key);
    char *unfinished = arena_printf(scratch, "%s.XXXXXX", path);
    int file = mkostemp(unfinished, O_CLOEXEC);
    if (file < 0) return;
    fchmod(file, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
    bool is_whole = write(file, &checksum, sizeof checksum) == sizeof checksum &&
                    write(file, rest.data, rest.size) == (ssize_t)rest.size;
    if (close(file) || !is_whole || rename(unfinished, path)) unlink(unfinished);
    // Listing a full folder takes longer than a compile, so we do not trim on every write. The key serves as a random
    // number: on average, one trim happens for each 1/1024 of the limit that all processes together write. A trim
    // leaves 1/64 of the limit free, so the chance that the folder fills before the next one is e^-16.
    int64_t limit = cache->most_bytes;
    if (key.low % (uint64_t)(limit / 1024 + 1) < rest.size) trim(scratch, cache->folder, limit - limit / 64);
}
