// A loaded graph owes nothing to its files, and any graph can be saved.
#include "lib/base/blob.h"
#include "lib/base/file.h"
#include "test/support/api.h"
#include "test/support/folder.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SIDE = 256, ELEMENTS = SIDE * SIDE };

static void destroy_graph(void *graph) { jit_graph_destroy(graph); }

static jit_graph *loaded(const char *path) {
    jit_graph *graph;
    MUST(jit_graph_load, NULL, path, &graph);
    arena_defer(test_arena, destroy_graph, graph);
    return graph;
}

// y = x @ w + w[0], where w[i][j] = scale (i SIDE + j). The product packs w, and the sum reads it as it is.
static jit_graph *weighted_graph(float scale) {
    float *elements = ramp(ELEMENTS);
    for (int i = 0; i < ELEMENTS; i++) elements[i] *= scale;
    jit_graph *graph = new_graph(NULL);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 2, INTS(jit_graph_dim(graph, "N"), SIDE));
    jit_id w = jit_graph_borrow_constant(graph, &F32(elements, SIDE, SIDE));
    jit_id product = jit_graph_apply(graph, "matmul", (jit_id[]){x, w}, 2, NULL, 0);
    jit_id row = jit_graph_apply(graph, "take", (jit_id[]){w, jit_graph_scalar(graph, JIT_I64, 0)}, 2, NULL, 0);
    jit_graph_output(graph, "y", jit_graph_apply(graph, "add", (jit_id[]){product, row}, 2, NULL, 0));
    return graph;
}

// On the first rows of the identity.
static void assert_has_unit_weights(jit_program *program, int rows) {
    float *x = NEW(test_arena, float, ELEMENTS), *y = NEW(test_arena, float, ELEMENTS);
    for (int i = 0; i < rows; i++) x[i * SIDE + i] = 1;
    MUST(run_on, program, TENSORS(F32(x, rows, SIDE), F32(y, rows, SIDE)));
    ASSERT_EACH(i, (int64_t)rows * SIDE, y[i] == (float)(i + i % SIDE));
}

static const char *saved(const jit_graph *graph, const char *folder) {
    const char *path = arena_printf(test_arena, "%s/a \"model\" é", folder);
    MUST(jit_graph_save, graph, path);
    return path;
}

START_TEST(a_graph_built_by_calls_is_saved_and_loaded) {
    const char *folder = temporary_folder();
    jit_program *program = compiled(loaded(saved(weighted_graph(1), folder)), NULL);
    ck_assert_int_eq(paths_matching(folder, "*").count, 2);
    ck_assert_str_eq(jit_program_input(program, 0)->dim_names[0], "N");
    ck_assert_str_eq(jit_program_output(program, 0)->name, "y");
    assert_has_unit_weights(program, 5);
}

START_TEST(a_save_that_fails_changes_nothing) {
    const char *folder = temporary_folder(), *path = saved(weighted_graph(1), folder);
    jit_graph *larger = weighted_graph(2);
    jit_graph_output(larger, "more", jit_graph_constant(larger, &F32(ramp(100), 100)));
    make_folders(test_arena, arena_printf(test_arena, "%s.1.npy", path));
    REFUSED(JIT_ERR_IO, ".1.npy: Is a directory", jit_graph_save, larger, path);
    ck_assert_int_eq(paths_matching(folder, ".j*").count, 0);
    assert_has_unit_weights(compiled(loaded(path), NULL), 5);
}

START_TEST(what_text_cannot_hold_is_not_saved) {
    const char *folder = temporary_folder(), *path = arena_printf(test_arena, "%s/m.jit", folder);
    jit_graph *graph = new_graph(NULL);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 1, INTS(4));
    const jit_spec spec = {.dtype = JIT_F32, .rank = 1, .shape = {4}};
    jit_graph_output(graph, "y", jit_graph_apply_foreign(graph, "relu", &x, 1, &spec, 1));
    REFUSED(JIT_ERR_UNSUPPORTED, "relu: text cannot hold this op", jit_graph_save, graph, path);
    jit_graph_apply(graph, "no_such_op", &x, 1, NULL, 0);
    ck_assert_int_ne(jit_graph_save(graph, path, NULL), JIT_OK);
    ck_assert_int_eq(paths_matching(folder, "*").count, 0);
}

enum { OVERWRITTEN, TRUNCATED, DELETED, FATES };

static void spoil(const char *path, int fate) {
    if (fate == TRUNCATED) ck_assert_int_eq(truncate(path, 0), 0);
    if (fate == DELETED) ck_assert_int_eq(unlink(path), 0);
    if (fate != OVERWRITTEN) return;
    FILE *file = fopen(path, "r+be");
    ck_assert(file && fwrite(NEW(test_arena, float, ELEMENTS), sizeof(float), ELEMENTS, file) && !fclose(file));
}

// The second half of the turns may write no large file, and so they keep the weights in memory.
START_TEST(a_loaded_graph_outlives_its_files) {
    const char *folder = temporary_folder(), *path = saved(weighted_graph(1), folder);
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    if (_i >= FATES) setrlimit(RLIMIT_FSIZE, &(struct rlimit){ELEMENTS, usual.rlim_max});
    jit_graph *graph = loaded(path);
    setrlimit(RLIMIT_FSIZE, &usual);
    jit_program *early = compiled(graph, NULL);
    assert_has_unit_weights(early, SIDE);
    Paths files = paths_matching(folder, "*");
    EACH (file, files) spoil(*file, _i % FATES);
    assert_has_unit_weights(early, SIDE);
    assert_has_unit_weights(early, 1);
    assert_has_unit_weights(compiled(graph, NULL), SIDE);
}

static int64_t resident_bytes(void) {
    char line[128], *after_size;
    FILE *file = fopen("/proc/self/statm", "re");
    ck_assert(file && fgets(line, sizeof line, file) && !fclose(file));
    ck_assert(strtoll(line, &after_size, 10));
    return strtoll(after_size, NULL, 10) * sysconf(_SC_PAGESIZE);
}

START_TEST(weights_take_memory_only_while_they_are_in_use) {
    enum { SIZE = 16 << 20 };
    const char *folder = temporary_folder(), *path = arena_printf(test_arena, "%s/weights", folder);
    const void *contents = ramp(SIZE / sizeof(float));
    MUST(file_write, test_arena, path, &(Bytes){contents, SIZE}, 1);
    setenv("TMPDIR", ".", 1); // the build folder is on a disk
    Blob *blob;
    MUST(blob_map, test_arena, path, SIZE_MAX, &blob);
    ck_assert_int_eq(paths_matching(".", ".jitfuse-??????").count, 0);
    spoil(path, TRUNCATED);
    ck_assert(!memcmp(blob->data, contents, SIZE));
    int64_t in_use = resident_bytes();
    blob_evict(blob, blob->data, SIZE);
    ck_assert_int_gt(in_use - resident_bytes(), SIZE / 2);
    ck_assert(!memcmp(blob->data, contents, SIZE));
}

START_TEST(the_format_is_told_by_content) {
    static const char text[] =
        "\"\"\"A docstring starts as a field of ONNX does.\"\"\"\ndef f(x: f32[2]):\n    return -x\n";
    Text onnx = file_contents(SOURCE_DIR "/test/data/gate.onnx");
    jit_graph *graph;
    MUST(jit_graph_parse, NULL, "model.jit", onnx.data, onnx.size, &graph);
    jit_graph_destroy(graph);
    MUST(jit_graph_parse, NULL, "model.onnx", text, strlen(text), &graph);
    jit_graph_destroy(graph);
    REFUSED(JIT_ERR_FORMAT, "ONNX", jit_graph_parse, NULL, "model.onnx", "<html>", 6, &graph);
}

// ---- Text at the limits of nesting, on a small stack

static const char *repeated(const char *piece, int count) {
    Text text = {.arena = test_arena};
    while (count--) text_put(&text, piece);
    return text_string(&text);
}

// Each function calls the one before it, between `before` and `after`.
static const char *tower(int height, const char *before, const char *after) {
    Text text = {.arena = test_arena};
    text_put(&text, "def g0(x: f32[2]): return -x\n");
    for (int i = 1; i <= height; i++)
        text_printf(&text, "def g%d(x: f32[2]): return %sg%d%s\n", i, before, i - 1, after);
    return text.data;
}

static const char *nested_text(int kind) {
    switch (kind) {
    case 0: return arena_printf(test_arena, "def f(x: f32[2]): return %sx", repeated("-", 2000));
    case 1: return arena_printf(test_arena, "def f(x: f32[2]): return x%s", repeated("**1", 1000));
    case 2:
        return arena_printf(test_arena, "def f(x: f32[2]): return %sx%s", repeated("abs(", 256), repeated(")", 256));
    case 3: return arena_printf(test_arena, "def f(x: f32[2]): return x%s", repeated("[::-1]", 2000));
    case 4: return tower(16, "executor(", ", x)");
    default: return tower(1000, "", "(x)");
    }
}

enum { NESTED_KINDS = 6 };

static void *load_save_and_run(void *text) {
    jit_graph *graph = loaded(saved(parsed(NULL, text), temporary_folder()));
    jit_program *program = compiled(graph, NULL);
    ASSERT_CONTAINS(dump_of(program, "graph"), "return");
    float y[2] = {0};
    MUST(run_on, program, TENSORS(F32(FLOATS_OF(1, 1), 2), F32(y, 2)));
    ck_assert(y[0] * y[1] == 1);
    return NULL;
}

static void on_small_stack(void *(*work)(void *), const void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    ck_assert(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 128 << 10));
    ck_assert(!pthread_create(&thread, &attributes, work, (void *)argument));
    ck_assert(!pthread_join(thread, NULL) && !pthread_attr_destroy(&attributes));
}

START_TEST(nested_text_needs_no_large_stack) { on_small_stack(load_save_and_run, nested_text(_i)); }

static jit_status count_node(void *count, const jit_syntax *node) {
    (void)node;
    ++*(int *)count;
    return JIT_OK;
}

static void *walk_syntax(void *text) {
    int nodes = 0;
    MUST(jit_syntax_walk, "deep", text, strlen(text), count_node, &nodes);
    ck_assert_int_eq(nodes, 2000 + 1 + 2 * 100000);
    return NULL;
}

START_TEST(a_syntax_walk_needs_no_large_stack) {
    on_small_stack(walk_syntax, arena_printf(test_arena, "%sx%s", repeated("-", 2000), repeated("+x", 100000)));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_graph_built_by_calls_is_saved_and_loaded);
    tcase_add_test(tests, a_save_that_fails_changes_nothing);
    tcase_add_test(tests, what_text_cannot_hold_is_not_saved);
    tcase_add_loop_test(tests, a_loaded_graph_outlives_its_files, 0, 2 * FATES);
    tcase_add_test(tests, weights_take_memory_only_while_they_are_in_use);
    tcase_add_test(tests, the_format_is_told_by_content);
    tcase_add_loop_test(tests, nested_text_needs_no_large_stack, 0, NESTED_KINDS);
    tcase_add_test(tests, a_syntax_walk_needs_no_large_stack);
}
