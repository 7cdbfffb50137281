// Memory stays bounded, and running out of it is an error like any other. The build with AddressSanitizer finds leaks.
#include "lib/base/error.h"
#include "test/support/api.h"
#include "test/support/folder.h"
#include "test/support/random.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

START_TEST(code_goes_with_the_last_program_that_has_it) {
    jit_graph *graph = parsed(NULL, "def f(x: f32[9]):\n  return -x");
    jit_program *programs[2];
    for (int i = 0; i < 2; i++) MUST(jit_compile_graph, graph, NULL, &programs[i]);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(jit_engine_counter(NULL, "kernels_loaded"), 1);
        jit_program_destroy(programs[i]);
    }
    ck_assert_int_eq(jit_engine_counter(NULL, "kernels_loaded"), 0);
}

START_TEST(a_program_keeps_its_latest_plans_and_a_call_its_own) {
    jit_program *program = program_of("def f(x: f32[N]):\n  return -x", "max_plans=3");
    float *x = ramp(30), y[30];
    jit_call *call = new_call(program);
    MUST(jit_call_bind, call, &F32(x + 1, 2), 1, &F32(y, 2), 1);
    for (int64_t n = 10; n < 30; n++) {
        MUST(run_on, program, TENSORS(F32(x, n), F32(y, n)));
        MUST(run_on, program, TENSORS(F32(x, 5), F32(y, 5)));
    }
    ck_assert_int_eq(jit_program_counter(program, "plans_cached"), 3);
    ck_assert_int_eq(jit_program_counter(program, "plans_made"), 22);
    MUST(jit_call_run, call, NULL, NULL);
    ASSERT_FLOATS(y, -1, -2);
}

// ---- Compiling and destroying. AddressSanitizer holds freed memory back, so there resident memory says nothing.

#ifndef __SANITIZE_ADDRESS__
static long resident_kib(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    ck_assert(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

// The digits of `round` choose the ops, so no two rounds have the same kernel.
static void compile_and_destroy(int round) {
    jit_id (*const steps[])(jit_graph *, jit_id, jit_id) = {jit_add, jit_subtract, jit_multiply, jit_divide};
    jit_graph *graph = jit_graph_create();
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 1, INTS(100)), y = jit_abs(graph, x);
    for (int rest = round, i = 0; i < 8; i++, rest /= 4) y = steps[rest % 4](graph, y, x);
    jit_graph_output(graph, "y", y);
    jit_program *program = NULL;
    MUST(jit_compile_graph, graph, NULL, &program);
    float data[100] = {0};
    MUST(run_on, program, TENSORS(F32(data, 100), F32(data, 100)));
    jit_program_destroy(program);
    jit_graph_destroy(graph);
}

// JITFUSE_TEST_COUNT=10000 is the full form. Either may grow by 1 KiB a round, besides what the heap wavers by.
START_TEST(compiling_and_destroying_keeps_memory_flat) {
    int rounds = test_seeds(400).end, settling = rounds < 1000 ? 100 : 500;
    for (int round = 0; round < settling; round++) compile_and_destroy(round);
    long before = resident_kib();
    for (int round = settling; round < rounds; round++) compile_and_destroy(round);
    long growth = resident_kib() - before;
    printf("resident memory grew by %ld KiB in rounds %d to %d\n", growth, settling, rounds);
    fflush(stdout);
    ck_assert_int_eq(jit_engine_counter(NULL, "kernels_compiled"), rounds);
    ck_assert_int_lt(growth, 512 + rounds - settling);
}

// `roll` asks for its sizes, so there each shape runs the passes too.
START_TEST(ten_thousand_shapes_keep_memory_flat) {
    enum { SIDE = 100, SETTLING = 30 };
    jit_program *program = program_of(_i ? "def f(x: f32[N, M]):\n    return roll(x, 1, axis=[0, 1])\n"
                                         : "def f(x: f32[N, M]):\n    return x - mean(x, axis=0)\n",
                                      "threads=1");
    float *x = ramp(SIDE * SIDE), *y = ramp(SIDE * SIDE);
    long before = 0;
    int failures = 0;
    for (int rows = SIDE; rows > 0; rows--) {
        if (rows == SIDE - SETTLING) before = resident_kib();
        for (int columns = 1; columns <= SIDE; columns++)
            failures += run_on(program, TENSORS(F32(x, rows, columns), F32(y, rows, columns)), NULL) != JIT_OK;
    }
    ck_assert_int_eq(failures, 0);
    ck_assert_int_lt(resident_kib() - before, 2048);
}
#endif

// ---- Failing each allocation in turn

typedef struct {
    jit_engine *engine;
    jit_graph *graph;
    jit_options *options;
    jit_program *program;
    jit_call *call;
    char *text;
} Handles;

enum { WIDTH = 3000 }; // too wide to fold, so the weight's square is precomputed
static float weight[WIDTH], data[2 * WIDTH + 1];
static const char *cache_dir;

static jit_status out_of_memory(jit_error *error) {
    *error = (jit_error){JIT_ERR_MEMORY, "out of memory"};
    return JIT_ERR_MEMORY;
}

static jit_status pass_on(void *context, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                          size_t output_count, jit_error *error) {
    (void)context, (void)input_count, (void)output_count, (void)error;
    memcpy(outputs->data, inputs->data, sizeof(float) * inputs->shape[0] * WIDTH);
    return JIT_OK;
}

static jit_status build(Handles *h, jit_error *error) {
    jit_graph *g = h->graph = jit_graph_create_in(h->engine);
    if (!g) return out_of_memory(error);
    for (int i = 0; i < WIDTH; i++) weight[i] = 2;
    jit_spec spec = {JIT_F32, 2, {jit_graph_dim(g, "R"), WIDTH}};
    jit_id x = jit_graph_input(g, "x", JIT_F32, 2, spec.shape), w = jit_graph_constant(g, &F32(weight, WIDTH));
    jit_host_op op = {sizeof op, "pass_on", .output_count = 1, .outputs = &spec, .run = pass_on};
    jit_id sum = jit_add(g, jit_graph_apply_host(g, &op, &x, 1), jit_multiply(g, w, w));
    jit_graph_output(g, "y", jit_graph_apply_onnx(g, "Relu", 14, &sum, 1, NULL, 0, 1));
    return jit_graph_status(g, error);
}

static jit_status parse(Handles *h, jit_error *error) {
    static const char text[] = "def f(x: f32[R, 3000]):\n  return x + magnitude(mean(x, axis=1, keepdims=True) - 5.0)";
    TRY(jit_engine_add_scalar_op(h->engine, "magnitude", (void (*)(void))fabsf, JIT_F32, (jit_dtype[]){JIT_F32}, 1,
                                 error));
    return jit_graph_parse(h->engine, "f.jit", text, strlen(text), &h->graph, error);
}

// Either graph takes ones to fives. The output overlaps the input.
static jit_status use_everything(Handles *h, int form, jit_error *error) {
    TRY(jit_engine_create(&h->engine, error));
    TRY(form % 2 ? parse(h, error) : build(h, error));
    h->options = jit_options_create();
    if (!h->options) return out_of_memory(error);
    TRY(jit_options_set(h->options, "threads", "1", error));
    TRY(jit_options_set(h->options, "profile", "on", error));
    TRY(jit_options_set(h->options, "cache_dir", cache_dir, error));
    TRY(jit_compile_graph(h->graph, h->options, &h->program, error));
    TRY(jit_program_output_specs(h->program, &F32(NULL, 2, WIDTH), 1, &(jit_spec){0}, 1, error));
    TRY(jit_program_dump(h->program, form % 2 ? "explain" : "llvm", &F32(NULL, 2, WIDTH), 1, &h->text, error));
    TRY(jit_call_create(h->program, &h->call, error));
    TRY(jit_call_bind(h->call, &F32(NULL, 2, WIDTH), 1, &F32(NULL, 2, WIDTH), 1, error));
    for (int i = 0; i < WIDTH; i++) data[i] = data[WIDTH + i] = 1;
    return run_on(h->program, TENSORS(F32(data, 2, WIDTH), F32(data + 1, 2, WIDTH)), error);
}

static void destroy_all(const Handles *h) {
    jit_string_destroy(h->text);
    jit_call_destroy(h->call);
    jit_program_destroy(h->program);
    jit_options_destroy(h->options);
    jit_graph_destroy(h->graph);
    if (h->engine) ck_assert_int_eq(jit_engine_counter(h->engine, "kernels_loaded"), 0);
    jit_engine_destroy(h->engine);
}

// Forms 2 and 3 read their kernels from the disk. A failure that can be done without, as of a larger hash table, is
// none.
START_TEST(each_allocation_may_fail) {
    cache_dir = _i < 2 ? "" : temporary_folder();
    int files = paths_matching("/proc/self/fd", "*").count, refusals = 0;
    for (long nth = 0, left = 0; !left; nth++) {
        Handles handles = {0};
        jit_error error;
        heap_fail_at(nth);
        jit_status status = use_everything(&handles, _i, &error);
        left = heap_fail_at(0);
        destroy_all(&handles);
        ck_assert_msg(status == JIT_OK || (status == JIT_ERR_MEMORY && !left), "allocation %ld: %s", nth,
                      error.message);
        if (status == JIT_OK) ASSERT_EACH(i, 2 * WIDTH, data[i + 1] == 5);
        refusals += status != JIT_OK;
    }
    ck_assert_int_gt(refusals, 30);
    ck_assert_int_eq(paths_matching("/proc/self/fd", "*").count, files);
}

START_TEST(each_allocation_of_reading_and_compiling_onnx_may_fail) {
    for (long nth = 1, left = 0; !left; nth++) {
        Handles h = {0};
        jit_error error;
        heap_fail_at(nth);
        jit_status status = jit_graph_load(NULL, SOURCE_DIR "/test/data/shapes.onnx", &h.graph, &error);
        if (status == JIT_OK) status = jit_compile_graph(h.graph, NULL, &h.program, &error);
        left = heap_fail_at(0);
        destroy_all(&h);
        ck_assert_msg(status == JIT_OK || (status == JIT_ERR_MEMORY && !left), "allocation %ld: %s", nth,
                      error.message);
    }
}

START_TEST(a_program_works_after_a_run_that_ran_out_of_memory) {
    jit_program *program = program_of("def f(x: f32[N]):\n  return flip(x) - min(x)", "fuse=off threads=1 max_plans=1");
    for (long nth = 1, left = 0; !left; nth++) {
        int64_t count = 100 + nth;
        float *x = ramp(count);
        const jit_tensor *tensors = TENSORS(F32(x, count), F32(x, count));
        heap_fail_at(nth);
        jit_status status = run_on(program, tensors, NULL);
        left = heap_fail_at(0);
        if (status == JIT_ERR_MEMORY) MUST(run_on, program, tensors);
        ASSERT_EACH(i, count, x[i] == (float)(count - 1 - i));
    }
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, each_allocation_of_reading_and_compiling_onnx_may_fail);
    tcase_add_test(tests, code_goes_with_the_last_program_that_has_it);
    tcase_add_test(tests, a_program_keeps_its_latest_plans_and_a_call_its_own);
    tcase_add_test(tests, a_program_works_after_a_run_that_ran_out_of_memory);
    tcase_add_loop_test(tests, each_allocation_may_fail, 0, 4);
#ifndef __SANITIZE_ADDRESS__
    tcase_add_test(tests, compiling_and_destroying_keeps_memory_flat);
    tcase_add_loop_test(tests, ten_thousand_shapes_keep_memory_flat, 0, 2);
#endif
}
