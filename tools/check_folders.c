// Runs ONNX test cases: folders that hold model.onnx and test_data_set_N, found anywhere under the folders given.
#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/formats/onnx.h"
#include "tools/check.h"
#include "tools/progress.h"

#include <stdio.h>

typedef struct {
    const Arguments *arguments;
    Map skips;
    int passed, failed, unsupported, skipped;
} Tally;

static jit_status run_case(Arena *arena, const Arguments *arguments, const char *folder, bool *has_compared,
                           jit_error *error) {
    Model model;
    jit_program *program;
    TRY(load_model_for(arena, arena_printf(arena, "%s/model.onnx", folder), arguments, &model, error));
    OnnxCase test = {.graph = model.graph};
    TRY(onnx_read_data_sets(arena, folder, &test, error));
    TRY(compile_model(arena, &model, arguments, (Pair){0}, &program, error));
    EACH (set, test.data_sets) {
        Run run;
        jit_status status = run_program(arena, program, set->inputs, &run, error);
        for (size_t i = 0; !status && i < run.output_count; i++)
            status = check_output(arena, arguments, &run, i, &set->outputs[i], error);
        if (status) return fail(error, status, "%s: %s", path_base_name(set->path), error->message);
        *has_compared |= has_numbers(set->outputs, run.output_count);
    }
    return JIT_OK;
}

// Running out of memory, too, is the failure of one case alone.
static jit_status run_case_guarded(const Arguments *arguments, const char *folder, bool *has_compared,
                                   jit_error *error) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, run_case(scratch, arguments, folder, has_compared, error));
}

static void tally_case(Tally *tally, const char *folder) {
    const char *name = path_base_name(folder);
    if (map_get(&tally->skips, name, strlen(name))) {
        tally->skipped++;
        return;
    }
    jit_error error;
    bool has_compared = false;
    jit_status status = run_case_guarded(tally->arguments, folder, &has_compared, &error);
    progress_clear();
    ++*(status == JIT_OK ? &tally->passed : status == JIT_ERR_UNSUPPORTED ? &tally->unsupported : &tally->failed);
    if (status) printf("%s %s: %s\n", status == JIT_ERR_UNSUPPORTED ? "unsupported" : "FAILED", name, error.message);
    if (!status && !has_compared) printf("compared no values in %s: every output is empty or all NaN\n", name);
}

// Data sets without a model.onnx are a case too, which fails.
static jit_status find_cases(Arena *arena, const char *folder, Strings *cases, jit_error *error) {
    FileNames names;
    TRY(list_folder(arena, folder, &names, error));
    bool is_case = false;
    EACH (name, names)
        is_case |= !strcmp(*name, "model.onnx") || !strncmp(*name, "test_data_set_", strlen("test_data_set_"));
    if (is_case) PUSH(arena, cases, folder);
    EACH (name, names) {
        const char *path = arena_printf(arena, "%s/%s", folder, *name);
        if (is_folder(path)) TRY(find_cases(arena, path, cases, error));
    }
    return JIT_OK;
}

// Each line starts with a case's name; the rest is its reason.
static jit_status read_skips(Arena *arena, const char *path, Map *skips, jit_error *error) {
    Blob *file;
    TRY(blob_read(arena, path, SIZE_MAX, &file, error));
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    char *rest = arena_string(arena, file->data, file->size);
    if (!strncmp(rest, byte_order_mark, strlen(byte_order_mark))) rest += strlen(byte_order_mark);
    while (rest) {
        char *line = strsep(&rest, "\r\n");
        line += strspn(line, " \t");
        *map_slot(arena, skips, line, strcspn(line, " \t:#")) = line;
    }
    return JIT_OK;
}

jit_status check_folders(Arena *arena, const Arguments *arguments, jit_error *error) {
    Tally tally = {.arguments = arguments};
    if (arguments->skip) TRY(read_skips(arena, arguments->skip, &tally.skips, error));
    Strings cases = {0};
    EACH (folder, arguments->models) {
        size_t length = strlen(*folder);
        while (length > 1 && (*folder)[length - 1] == '/') length--;
        TRY(find_cases(arena, arena_string(arena, *folder, length), &cases, error));
    }
    for (int i = 0; i < cases.count; i++) {
        progress_show(i, cases.count, path_base_name(cases.items[i]));
        tally_case(&tally, cases.items[i]);
    }
    progress_clear();
    printf("%d passed, %d failed, %d unsupported, %d skipped\n", tally.passed, tally.failed, tally.unsupported,
           tally.skipped);
    if (tally.failed) return fail(error, CHECK_FAILED, "%d of the cases failed", tally.failed);
    if (tally.passed < arguments->min_passed)
        return fail(error, CHECK_FAILED, "fewer than %d cases passed", arguments->min_passed);
    if (tally.passed) return JIT_OK;
    return fail(error, CHECK_FAILED, "no case %s",
                tally.unsupported + tally.skipped ? "could run" : "was found: none of the folders holds a model.onnx");
}
