#include "lib/base/file.h"

#include "lib/base/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

jit_status fail_on_file(const char *path, jit_error *error) {
    return fail(error, JIT_ERR_IO, "%s: %s", path, strerror(errno));
}

// Closes the stream, which may be NULL.
static bool write_parts(FILE *stream, const FileToWrite *file) {
    if (!stream) return false;
    bool written = true;
    for (const Bytes *part = file->parts; part < file->parts + file->part_count && written; part++)
        written = !part->size || fwrite(part->data, part->size, 1, stream);
    return !fclose(stream) && written;
}

// A file that is written under a temporary name, to be renamed to its target. Both names are NULL for a stream.
typedef struct {
    const char *temporary, *target;
} Staged;

// The file is always newly created, so it cannot be a link that someone planted. It gets the target's permissions
// before any content is written.
static FILE *create_temporary(const Staged *staged) {
    struct stat existing;
    bool exists = !stat(staged->target, &existing);
    if (exists && access(staged->target, W_OK)) return NULL; // renaming would replace even a read-only file
    unlink(staged->temporary);                               // a killed process may have left one
    FILE *stream = fopen(staged->temporary, "wbxe");
    if (stream && exists) fchmod(fileno(stream), existing.st_mode & ACCESSPERMS);
    return stream;
}

static jit_status write_and_rename(FilesToWrite files, const Staged *staged, jit_error *error) {
    for (int i = 0; i < files.count; i++) {
        const FileToWrite *file = &files.items[i];
        if (!write_parts(staged[i].target ? create_temporary(&staged[i]) : fopen(file->path, "abe"), file))
            return fail_on_file(file->path, error);
    }
    for (int i = 0; i < files.count; i++)
        if (staged[i].target && rename(staged[i].temporary, staged[i].target))
            return fail_on_file(files.items[i].path, error);
    return JIT_OK;
}

jit_status files_write(Arena *scratch, FilesToWrite files, jit_error *error) {
    Staged *staged = NEW(scratch, Staged, files.count);
    for (int i = 0; i < files.count; i++) {
        const char *path = files.items[i].path;
        if (is_stream(path)) continue;
        char real[PATH_MAX];
        const char *target = realpath(path, real) ? arena_printf(scratch, "%s", real) : path; // a link stays a link
        staged[i] =
            (Staged){arena_printf(scratch, "%s/.jitfuse-%d-%d.tmp", path_folder(scratch, target), gettid(), i), target};
    }
    jit_status status = write_and_rename(files, staged, error);
    for (int i = 0; status && i < files.count; i++)
        if (staged[i].temporary) unlink(staged[i].temporary);
    return status;
}

jit_status file_write(Arena *scratch, const char *path, const Bytes *parts, int count, jit_error *error) {
    return files_write(scratch, (FilesToWrite){&(FileToWrite){path, parts, count}, 1, 1}, error);
}

Bytes file_head(Arena *arena, const char *path, size_t size) {
    char *head = NEW(arena, char, size);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return (Bytes){head, 0};
    ssize_t count = pread(file, head, size, 0); // fails on a pipe, and so takes nothing from it
    close(file);
    return (Bytes){head, count > 0 ? (size_t)count : 0};
}

static bool is_same_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool is_stream(const char *path) {
    struct stat file, output;
    if (stat(path, &file)) return false;
    return !S_ISREG(file.st_mode) || (!fstat(STDOUT_FILENO, &output) && is_same_inode(&file, &output));
}

static bool both_exist_as_one(const char *a, const char *b) {
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && is_same_inode(&first, &second);
}

bool is_same_file(Arena *scratch, const char *a, const char *b) {
    return both_exist_as_one(a, b) || (!strcmp(path_base_name(a), path_base_name(b)) &&
                                       both_exist_as_one(path_folder(scratch, a), path_folder(scratch, b)));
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
    if (!realpath(folder, root)) return fail_on_file(folder, error);
    if (!realpath(joined, real)) return fail_on_file(joined, error);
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

typedef struct {
    struct dirent **entries;
    int count;
} FileListing;

static void free_listing(void *resource) {
    FileListing *listing = resource;
    for (int i = 0; i < listing->count; i++) free(listing->entries[i]);
    free((void *)listing->entries);
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

jit_status list_folder(Arena *arena, const char *folder, FileNames *names, jit_error *error) {
    *names = (FileNames){0};
    FileListing *listing = NEW(arena, FileListing, 1);
    arena_defer(arena, free_listing, listing);
    listing->count = scandir(folder, &listing->entries, is_visible, versionsort);
    if (listing->count < 0) return fail_on_file(folder, error);
    for (int i = 0; i < listing->count; i++) PUSH(arena, names, listing->entries[i]->d_name);
    return JIT_OK;
}
