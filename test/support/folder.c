#include "test/support/folder.h"

#include "lib/base/blob.h"
#include "lib/base/file.h"
#include "test/support/test.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void *path) { nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS); }

const char *temporary_folder(void) {
    char *path = mkdtemp(arena_printf(test_arena, P_tmpdir "/jitfuse-test-XXXXXX"));
    ck_assert_ptr_nonnull(path);
    arena_defer(test_arena, remove_folder, path);
    return path;
}

Paths paths_matching(const char *folder, const char *pattern) {
    Paths paths = {0};
    glob_t found = {0};
    glob(arena_printf(test_arena, "%s/%s", folder, pattern), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        PUSH(test_arena, &paths, arena_printf(test_arena, "%s", found.gl_pathv[i]));
    globfree(&found);
    return paths;
}

Text file_contents(const char *path) {
    Blob *blob = NULL;
    jit_error error;
    ASSERT_OK(blob_map(test_arena, path, SIZE_MAX, &blob, &error), error);
    Text text = {.arena = test_arena};
    text_append(&text, blob->data, blob->size);
    return text;
}

void put_file(const char *folder, const char *name, const char *contents) {
    const char *path = arena_printf(test_arena, "%s/%s", folder, name);
    make_folders(test_arena, path_folder(test_arena, path));
    jit_error error;
    ASSERT_OK(file_write(test_arena, path, &(Bytes){contents, strlen(contents)}, 1, &error), error);
}
