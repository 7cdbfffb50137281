// Runs ONNX test cases: folders that hold model.onnx and test_data_set_N, found anywhere under the folders given.
#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/formats/onnx.h"
#include "tools/check.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const Arguments *arguments;
    Map skips;
    int passed, failed, unsupported, skipped;
} Tally;

static jit_status run_case(Arena *arena, const Arguments *arguments, const char *folder, jit_error *error) {
    Model model;
    OnnxCase test;
    jit_program *program;
    TRY(load_model(arena, arena_printf(arena, "%s/model.onnx", folder), &model, error));
    TRY(onnx_read_case(arena, folder, &test, error));
    TRY(compile_model(arena, &model, arguments, (Pair){"outputs", NULL}, &program, error));
    EACH (set, test.data_sets) {
        Run run;
        for (int i = 0; i < model.graph->parameters.count; i++) set->inputs[i] = aligned_copy(arena, &set->inputs[i]);
        TRY(run_program(arena, program, set->inputs, &run, error));
        for (size_t i = 0; i < run.output_count; i++)
            if (check_output(arena, arguments, &run, i, &set->outputs[i], error))
                return fail(error, CHECK_FAILED, "%s: %s", path_base_name(set->path), error->message);
    }
    return JIT_OK;
}

static void tally_case(Arena *arena, Tally *tally, const char *folder) {
    const char *name = path_base_name(folder);
    if (map_get(&tally->skips, name, strlen(name))) {
        tally->skipped++;
        return;
    }
    jit_error error;
    jit_status status = run_case(arena, tally->arguments, folder, &error);
    ++*(status == JIT_OK ? &tally->passed : status == JIT_ERR_UNSUPPORTED ? &tally->unsupported : &tally->failed);
    if (status) printf("%s %s: %s\n", status == JIT_ERR_UNSUPPORTED ? "unsupported" : "FAILED", name, error.message);
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

static jit_status walk(Arena *outer, Tally *tally, const char *folder, jit_error *error) {
    Arena *arena = arena_create(outer);
    struct dirent **entries = NULL;
    int count = 0;
    if (access(arena_printf(arena, "%s/model.onnx", folder), F_OK) == 0)
        tally_case(arena, tally, folder);
    else
        count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0) return fail(error, JIT_ERR_IO, "%s: %s", folder, strerror(errno));
    arena_defer(arena, free, (void *)entries);
    for (int i = 0; i < count; i++) arena_defer(arena, free, entries[i]);
    for (int i = 0; i < count; i++) {
        const char *path = arena_printf(arena, "%s/%s", folder, entries[i]->d_name);
        if (is_folder(path)) TRY(walk(arena, tally, path, error));
    }
    arena_release(arena);
    return JIT_OK;
}

// Each line starts with a case's name; the rest is its reason.
static jit_status read_skips(Arena *arena, const char *path, Map *skips, jit_error *error) {
    Blob *file;
    TRY(blob_map(arena, path, SIZE_MAX, &file, error));
    for (char *rest = arena_string(arena, file->data, file->size); rest;) {
        char *line = strsep(&rest, "\n");
        *map_slot(arena, skips, line, strcspn(line, " \t\r:#")) = line;
    }
    return JIT_OK;
}

jit_status check_folders(Arena *arena, const Arguments *arguments, jit_error *error) {
    Tally tally = {.arguments = arguments};
    if (arguments->skip) TRY(read_skips(arena, arguments->skip, &tally.skips, error));
    EACH (folder, arguments->models) {
        size_t length = strlen(*folder);
        while (length > 1 && (*folder)[length - 1] == '/') length--;
        TRY(walk(arena, &tally, arena_string(arena, *folder, length), error));
    }
    printf("%d passed, %d failed, %d unsupported, %d skipped\n", tally.passed, tally.failed, tally.unsupported,
           tally.skipped);
    if (tally.failed) return fail(error, CHECK_FAILED, "%d of the cases failed", tally.failed);
    if (tally.passed < arguments->min_passed)
        return fail(error, CHECK_FAILED, "fewer than %d cases passed", arguments->min_passed);
    if (tally.passed) return JIT_OK;
    return fail(error, CHECK_FAILED, "no case %s",
                tally.unsupported + tally.skipped ? "could run" : "was found: none of the folders holds a model.onnx");
}
