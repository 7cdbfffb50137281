// ONNX's own node cases, through the importer, specialization and the reference.
#include "lib/formats/onnx.h"
#include "lib/reference/interpreter.h"
#include "lib/reference/specialize.h"
#include "test/support/test.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>

// By the tolerances of ONNX's own runner.
static bool is_close(const Tensor *actual, const Tensor *expected) {
    if (!type_equal(&actual->type, &expected->type)) return false;
    double rtol = actual->type.dtype == JIT_BF16 ? 0x1p-6 : 1e-3;
    for (int64_t i = 0; i < type_elements(&actual->type); i++) {
        Scalar a = tensor_get(actual, i), b = tensor_get(expected, i);
        bool near = (isnan(a.f) && isnan(b.f)) || (isfinite(b.f) && fabs(a.f - b.f) <= 1e-7 + rtol * fabs(b.f));
        if (a.u != b.u && !(dtype_in(actual->type.dtype, FLOATS) && near)) return false;
    }
    return true;
}

static jit_status run_case(Arena *arena, const char *folder, jit_error *error) {
    OnnxCase test = {.graph = graph_create(arena, "model")};
    TRY(onnx_load(test.graph, arena_printf(arena, "%s/model.onnx", folder), error));
    TRY(onnx_read_data_sets(arena, folder, &test, error));
    Tensor *outputs = NEW(arena, Tensor, test.graph->results.count);
    EACH (set, test.data_sets) {
        Graph *graphs[] = {test.graph, NULL};
        TRY(graph_specialize(arena, test.graph, set->inputs, NULL, &graphs[1], error));
        for (int form = 0; form < COUNT_OF(graphs); form++) {
            TRY(reference_run(arena, graphs[form], set->inputs, outputs, NULL, error));
            for (int i = 0; i < test.graph->results.count; i++)
                if (!is_close(&outputs[i], &set->outputs[i]))
                    return fail(error, JIT_ERR_INTERNAL, "output %d differs", i);
        }
    }
    return JIT_OK;
}

static bool is_exception(const char *folder) {
    Blob *list;
    ck_assert(!blob_map(test_arena, SOURCE_DIR "/test/onnx_exceptions.txt", SIZE_MAX, &list, NULL));
    const char *line = arena_printf(test_arena, "\n%s ", strrchr(folder, '/') + 1);
    return memmem(list->data, list->size, line, strlen(line));
}

// The causes that docs/onnx.md gives under "What is not supported".
static bool is_left_out(const char *message) {
    static const char *const causes[] = {
        "is not a tensor",
        "STRING; only tensors",
        "which is supported only for dense tensors inside a model",
        "a random key cannot be interpreted", // only by the reference: the compiled check runs these
        "ops: ai.onnx.preview.training.",
        "ops: ai.onnx.ml.TreeEnsemble;",
        "ops: String",
        "ops: RegexFullMatch;",
        "ops: ImageDecoder;",
        "ops: Optional",
        "ops: SequenceMap;",
        "ops: DeformConv;",
        "ops: Det;",
        "ops: Pack;",
        "ops: Unpack;",
        "ops: DequantizePacked;"};
    for (int i = 0; i < COUNT_OF(causes); i++)
        if (strstr(message, causes[i])) return true;
    return false;
}

START_TEST(each_case_passes_unless_its_kind_is_left_out) {
    glob_t folders;
    ck_assert_msg(!glob(ONNX_CASES "/*", 0, NULL, &folders), "there are no cases: run ./dev onnx-cases");
    int passed = 0, excepted = 0, refused = 0, wrong = 0;
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        Arena *arena = arena_create(test_arena);
        jit_error error;
        jit_status status = run_case(arena, folders.gl_pathv[i], &error);
        arena_release(arena);
        if (status == JIT_OK)
            passed++;
        else if (is_exception(folders.gl_pathv[i]))
            excepted++;
        else if (status == JIT_ERR_UNSUPPORTED && is_left_out(error.message))
            refused++;
        else {
            printf("%s: %s\n", folders.gl_pathv[i], error.message);
            wrong++;
        }
    }
    printf("%d passed, %d excepted, %d refused and %d wrong, of %zu\n", passed, excepted, refused, wrong,
           folders.gl_pathc);
    fflush(stdout);
    globfree(&folders);
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_gt(passed, 0);
}

START_TEST(every_cut_of_a_model_is_refused) {
    Blob *model;
    jit_error error;
    ASSERT_OK(blob_map(test_arena, ONNX_CASES "/test_gemm_all_attributes/model.onnx", SIZE_MAX, &model, &error), error);
    for (size_t size = 0; size < model->size; size++) {
        Blob *cut = blob_borrow(test_arena, model->data, size);
        ck_assert_int_eq(onnx_parse(graph_create(test_arena, "cut"), cut, NULL, &error), JIT_ERR_FORMAT);
        ASSERT_CONTAINS(error.message, size ? "cut off" : "empty");
    }
}

START_TEST(the_table_is_in_the_order_that_its_search_needs) {
    for (int i = 1; onnx_op_type(i); i++) ck_assert_str_lt(onnx_op_type(i - 1), onnx_op_type(i));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_table_is_in_the_order_that_its_search_needs);
    tcase_add_test(tests, each_case_passes_unless_its_kind_is_left_out);
    tcase_add_test(tests, every_cut_of_a_model_is_refused);
}
