// Mistakes that fusing compilers are prone to, one in each file of test/pitfalls, run fused and with fuse=off.
//
// A file's last function is the graph. Before it, `given` returns its inputs and `expected` what NumPy gives for them,
// computed in f64 and rounded where the graph has a math function or a sum. There may be several such pairs. Results
// must agree bit for bit, unless a function `ulps` allows more.
#include "lib/base/file.h"
#include "lib/formats/jit.h"
#include "lib/reference/interpreter.h"
#include "test/support/agreement.h"
#include "test/support/test.h"
#include "tools/model.h"

#include <glob.h>

static glob_t files;

static Tensor *results_of(const SourceFile *module, const Function *function, size_t count) {
    Graph *graph;
    jit_error error;
    Tensor *results = NEW(test_arena, Tensor, count);
    ASSERT_OK(lower_function(test_arena, module, function, NULL, NULL, &graph, &error), error);
    ck_assert_uint_eq(graph->results.count, count);
    ASSERT_OK(reference_run(test_arena, graph, NULL, results, NULL, &error), error);
    return results;
}

static void check_pair(const SourceFile *module, Function *const *pair, jit_program *program, const char *fuse) {
    const Function *ulps = map_get(&module->function_named, "ulps", strlen("ulps"));
    Tolerance tolerance = {.ulps = ulps ? tensor_get(results_of(module, ulps, 1), 0).f : 0};
    Run run;
    jit_error error;
    const Tensor *inputs = results_of(module, pair[0], jit_program_input_count(program));
    ASSERT_OK(run_program(test_arena, program, inputs, &run, &error), error);
    const Tensor *expected = results_of(module, pair[1], run.output_count);
    for (size_t i = 0; i < run.output_count; i++) {
        const char *difference = disagreement(test_arena, &run.results[i], &expected[i], tolerance, NULL);
        ck_assert_msg(!difference, "%s, fuse=%s, output %zu: %s", module->name, fuse, i, difference);
    }
}

START_TEST(the_pitfall_is_avoided) {
    const char *path = files.gl_pathv[_i / 2], *fuse = _i % 2 ? "off" : "on";
    Blob *text;
    SourceFile *module;
    Model model;
    jit_program *program;
    jit_error error;
    ASSERT_OK(blob_map(test_arena, path, SIZE_MAX, &text, &error), error);
    ASSERT_OK(parse_module(test_arena, path_base_name(path), text->data, text->size, &module, &error), error);
    ASSERT_OK(load_model_for(test_arena, path, &(Arguments){0}, &model, &error), error);
    ASSERT_OK(compile_model(test_arena, &model, &(Arguments){0}, (Pair){"fuse", fuse}, &program, &error), error);
    Function *const *pair = module->functions.items;
    do {
        check_pair(module, pair, program, fuse);
        pair += 2;
    } while (!strncmp((*pair)->name, "given", strlen("given")));
}

START_TEST(the_files_are_found) { ck_assert_uint_ge(files.gl_pathc, 38); }

void add_tests(TCase *tests) {
    glob(SOURCE_DIR "/test/pitfalls/*.jit", 0, NULL, &files);
    tcase_add_test(tests, the_files_are_found);
    tcase_add_loop_test(tests, the_pitfall_is_avoided, 0, 2 * (int)files.gl_pathc);
}
