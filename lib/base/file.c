#include "lib/base/file.h"

#include "lib/base/error.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static jit_status fail_with_errno(const char *path, jit_error *error) {
    return fail(error, JIT_ERR_IO, "%s: %s", path, strerror(errno));
}

// Closes the file, which may be NULL.
static bool write_parts(FILE *file, const Bytes *parts, int count) {
    if (!file) return false;
    bool written = true;
    for (int i = 0; i < count && written; i++)
        written = !parts[i].size || fwrite(parts[i].data, parts[i].size, 1, file);
    return !fclose(file) && written;
}

// The file is new, so it is no one else's link, and it has its permissions before it has any content.
static FILE *create_anew(const char *path, const struct stat *like_or_null) {
    unlink(path); // a killed process may have left one
    FILE *file = fopen(path, "wbxe");
    if (file && like_or_null) fchmod(fileno(file), like_or_null->st_mode & ACCESSPERMS);
    return file;
}

jit_status file_write(Arena *scratch, const char *path, const Bytes *parts, int count, jit_error *error) {
    struct stat existing;
    bool exists = !stat(path, &existing);
    if (exists && !S_ISREG(existing.st_mode))
        return write_parts(fopen(path, "wbe"), parts, count) ? JIT_OK : fail_with_errno(path, error);
    char real[PATH_MAX];
    const char *target = realpath(path, real) ? real : path; // a link stays a link
    const char *temporary = arena_printf(scratch, "%s/.jitfuse-%d.tmp", path_folder(scratch, target), gettid());
    if (write_parts(create_anew(temporary, exists ? &existing : NULL), parts, count) && !rename(temporary, target))
        return JIT_OK;
    jit_status status = fail_with_errno(path, error);
    unlink(temporary);
    return status;
}

bool is_folder(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

const char *path_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_folder(Arena *arena, const char *path) {
    size_t length = (size_t)(path_base_name(path) - path);
    return length ? arena_string(arena, path, length > 1 ? length - 1 : 1) : ".";
}

bool path_has_suffix(const char *path, const char *suffix) {
    return strlen(path) >= strlen(suffix) && !strcasecmp(path + strlen(path) - strlen(suffix), suffix);
}

bool path_is_within(const char *path, const char *folder) {
    return !strncmp(path, folder, strlen(folder)) && (!folder[1] || path[strlen(folder)] == '/');
}

jit_status path_within(Arena *arena, const char *folder, const char *relative, const char **path, jit_error *error) {
    char root[PATH_MAX], real[PATH_MAX];
    const char *joined = *relative == '/' ? relative : arena_printf(arena, "%s/%s", folder, relative);
    if (!realpath(folder, root)) return fail_with_errno(folder, error);
    if (!realpath(joined, real)) return fail_with_errno(joined, error);
    if (!path_is_within(real, root))
        return fail(error, JIT_ERR_IO, "%s: the file is outside the model's folder", relative);
    *path = arena_string(arena, real, strlen(real));
    return JIT_OK;
}

void make_folders(Arena *scratch, const char *path) {
    char *prefix = arena_printf(scratch, "%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(prefix, S_IRWXU);
        *slash = '/';
    }
}
