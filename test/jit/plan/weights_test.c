// Weights that belong to the host, inputs with defaults, and what programs share.
#include "test/support/api.h"

#include <sys/mman.h>

enum { DEPTH = 64, WIDTH = 128, WEIGHTS = DEPTH * WIDTH };

static const char layer[] = "def f(x: f32[N, 64], w: f32[64, 128]):\n  return x @ (w + 1)";

// A row that picks the first row of the weights.
static float *first_unit(void) {
    float *x = NEW(test_arena, float, DEPTH);
    x[0] = 1;
    return x;
}

static jit_program *layer_over(float *weights, bool borrows, const jit_options *options) {
    jit_graph *graph = jit_graph_create();
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 2, INTS(1, DEPTH));
    jit_id w = (borrows ? jit_graph_borrow_constant : jit_graph_constant)(graph, &F32(weights, DEPTH, WIDTH));
    jit_graph_output(graph, "y", jit_matmul(graph, x, w));
    jit_program *program = NULL;
    MUST(jit_compile_graph, graph, options, &program);
    jit_graph_destroy(graph);
    return program;
}

static int64_t shared_bytes(void) { return jit_engine_counter(NULL, "precomputed_bytes"); }

START_TEST(programs_share_the_packed_copies_of_equal_weights) {
    float *weights = ramp(WEIGHTS), *other = ramp(WEIGHTS + 1) + 1, y[WIDTH];
    jit_program *first = layer_over(weights, true, NULL), *second = layer_over(ramp(WEIGHTS), false, NULL);
    int64_t packed = jit_program_counter(first, "precomputed_bytes");
    ck_assert_int_ge(packed, WEIGHTS * sizeof(float));
    ck_assert_int_eq(jit_program_counter(second, "precomputed_bytes"), packed);
    ck_assert_int_eq(shared_bytes(), packed);

    jit_program_destroy(first);
    memcpy(weights, other, WEIGHTS * sizeof(float)); // the address is the same, and the weights are not
    jit_program *third = layer_over(weights, true, NULL);
    ck_assert_int_eq(shared_bytes(), 2 * packed);
    MUST(run_on, second, TENSORS(F32(first_unit(), 1, DEPTH), F32(y, 1, WIDTH)));
    ASSERT_EACH(i, WIDTH, y[i] == (float)i);
    MUST(run_on, third, TENSORS(F32(first_unit(), 1, DEPTH), F32(y, 1, WIDTH)));
    ASSERT_EACH(i, WIDTH, y[i] == (float)i + 1);
    jit_program_destroy(second);
    jit_program_destroy(third);
    ck_assert_int_eq(shared_bytes(), 0);
}

START_TEST(a_constant_input_is_packed_once_for_all_shapes) {
    jit_program *program = program_of(layer, "constant_inputs=w");
    size_t bytes = WEIGHTS * sizeof(float);
    float *w = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), y[3 * WIDTH];
    memcpy(w, ramp(WEIGHTS), bytes);
    MUST(jit_program_prepare, program, &(jit_dim_range){"N", 1, 3}, 1);
    int64_t kernels = jit_program_counter(program, "kernels_compiled");
    MUST(run_on, program, TENSORS(F32(ramp(3L * DEPTH), 3, DEPTH), F32(w, DEPTH, WIDTH), F32(y, 3, WIDTH)));
    mprotect(w, bytes, PROT_NONE);
    MUST(run_on, program, TENSORS(F32(first_unit(), 1, DEPTH), F32(w, DEPTH, WIDTH), F32(y, 1, WIDTH)));
    ASSERT_EACH(i, WIDTH, y[i] == (float)i + 1);
    ck_assert_int_eq(jit_program_counter(program, "kernels_compiled"), kernels);
    munmap(w, bytes);
}

START_TEST(a_constant_input_is_read_again_once_it_has_moved_or_changed) {
    jit_program *program = program_of(layer, "constant_inputs=w");
    float *w = ramp(WEIGHTS + 1), y[WIDTH];
    jit_tensor tensors[] = {F32(first_unit(), 1, DEPTH), F32(w, DEPTH, WIDTH), F32(y, 1, WIDTH)};
    MUST(run_on, program, tensors);
    int64_t packed = shared_bytes();
    for (int round = 1; round < 4; round++) {
        w[0] = (float)round * 10;
        jit_program_inputs_changed(program);
        MUST(run_on, program, tensors);
        ASSERT_FLOATS(y, (float)round * 10 + 1, 2);
        ck_assert_int_eq(shared_bytes(), packed);
    }
    jit_call *call = new_call(program);
    MUST(bind_to, call, program, tensors);
    REFUSED(JIT_ERR_ARGUMENT, "input 'w': it is constant, and has moved or changed", jit_call_run, call,
            (const void *[]){tensors[0].data, w + 1}, NULL);
    MUST(jit_call_run, call, (const void *[]){tensors[0].data, w}, NULL);
    jit_program_inputs_changed(program);
    REFUSED(JIT_ERR_ARGUMENT, "bind again", jit_call_run, call, NULL, NULL);
    tensors[1].data = w + 1;
    MUST(run_on, program, tensors);
    ASSERT_FLOATS(y, 2, 3);
}

START_TEST(a_constant_input_may_have_any_strides) {
    float *w = ramp(WEIGHTS), y[WIDTH];
    jit_tensor backwards = STRIDED(F32(w + DEPTH - 1, DEPTH, WIDTH), -1, DEPTH);
    MUST(run_on, program_of(layer, "constant_inputs=w"),
         TENSORS(F32(first_unit(), 1, DEPTH), backwards, F32(y, 1, WIDTH)));
    ASSERT_EACH(i, WIDTH, y[i] == (float)(DEPTH * (i + 1)));
}

START_TEST(a_constant_input_must_exist_and_stay_as_it_is) {
    jit_program *program = program_of(layer, "constant_inputs=w"), *none = NULL;
    float *x = first_unit(), *w = ramp(WEIGHTS);
    REFUSED(JIT_ERR_ARGUMENT, "input 'w': it is constant, but an output overlaps it", run_on, program,
            TENSORS(F32(x, 1, DEPTH), F32(w, DEPTH, WIDTH), F32(w, 1, WIDTH)));
    REFUSED(JIT_ERR_ARGUMENT, "input 'w': it is constant, but its data is NULL", bind_to, new_call(program), program,
            TENSORS(F32(x, 1, DEPTH), F32(NULL, DEPTH, WIDTH), F32(w, 1, WIDTH)));
    REFUSED(JIT_ERR_ARGUMENT, "no input is named 'v'", jit_compile_graph, parsed(NULL, layer),
            options_of("constant_inputs=w,v"), &none);
}

// A copy this large moves to a file once it is packed, and a later plan reads it from there.
START_TEST(a_copied_weight_outlives_its_packing) {
    enum { SIDE = 600 };
    jit_graph *graph = new_graph(NULL);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 2, INTS(JIT_DYNAMIC, SIDE));
    jit_id w = jit_graph_constant(graph, &F32(ramp((int64_t)SIDE * SIDE), SIDE, SIDE));
    jit_graph_output(graph, "y", jit_matmul(graph, x, w));
    jit_graph_name(graph, jit_max(graph, w, 1, 0), "largest");
    float *row = NEW(test_arena, float, SIDE), y[SIDE];
    row[2] = 1;
    MUST(run_on, compiled(graph, NULL), TENSORS(F32(row, 1, SIDE), F32(y, 1, SIDE)));
    ASSERT_EACH(i, SIDE, y[i] == (float)(2L * SIDE + i));
    MUST(run_on, compiled(graph, options_of("outputs=largest")), TENSORS(F32(row, 1, SIDE), F32(y, SIDE)));
    ASSERT_EACH(i, SIDE, y[i] == (float)((i + 1) * SIDE - 1));
}

static const char with_defaults[] = "def f(x: f32[2, 2]):\n"
                                    "  gain = default_input(f32([2, 3]), name=\"gain\", shape=[-1])\n"
                                    "  return sum(x * gain, axis=default_input(i64(0), name=\"axis\"))";

START_TEST(a_default_is_a_constant_unless_it_is_replaced) {
    jit_program *program = program_of(with_defaults, "");
    ck_assert_int_eq(jit_program_input_count(program), 1);
    ck_assert_int_eq(jit_program_default_count(program), 2);
    ck_assert_str_eq(jit_program_default(program, 0)->name, "gain");
    ck_assert_int_eq(jit_program_default(program, 0)->spec.shape[0], JIT_DYNAMIC);
    ck_assert_ptr_null(jit_program_default(program, 2));
    ck_assert_int_eq(jit_program_output(program, 0)->spec.shape[0], 2);
    float x[] = {1, 2, 3, 4}, y[2];
    MUST(run_on, program, TENSORS(F32(x, 2, 2), F32(y, 2)));
    ASSERT_FLOATS(y, 8, 18);

    program = program_of(with_defaults, "replace_defaults=axis,gain");
    ck_assert_int_eq(jit_program_default_count(program), 0);
    MUST(run_on, program, TENSORS(F32(x, 2, 2), {&(int64_t){1}, .dtype = JIT_I64}, F32(FLOATS_OF(10), 1), F32(y, 2)));
    ASSERT_FLOATS(y, 30, 70);
    REFUSED(JIT_ERR_ARGUMENT, "no input with a default is named 'bias'; there are gain, axis", jit_compile_graph,
            parsed(NULL, with_defaults), options_of("replace_defaults=bias"), &program);
}

// The widths leave from none to three panels over, and some columns that fill none.
START_TEST(one_row_gets_the_bits_that_it_has_among_others) {
    enum { DEEP = 601 };
    int64_t width = 5 + 43L * _i;
    jit_program *program =
        program_of("def f(x: f32[N, K], w: f32[K, M]):\n  return sin(x) @ sin(w)", "constant_inputs=w");
    float *x = ramp(9L * DEEP), *w = ramp(DEEP * width), *all = ramp(9 * width), *one = ramp(width + 1);
    MUST(run_on, program, TENSORS(F32(x, 9, DEEP), F32(w, DEEP, width), F32(all, 9, width)));
    MUST(run_on, program, TENSORS(F32(x, 1, DEEP), F32(w, DEEP, width), F32(one, 1, width)));
    ASSERT_EACH(i, width, one[i] == all[i]);
    ck_assert(one[width] == (float)width);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, one_row_gets_the_bits_that_it_has_among_others, 0, 8);
    tcase_add_test(tests, programs_share_the_packed_copies_of_equal_weights);
    tcase_add_test(tests, a_constant_input_is_packed_once_for_all_shapes);
    tcase_add_test(tests, a_constant_input_is_read_again_once_it_has_moved_or_changed);
    tcase_add_test(tests, a_constant_input_may_have_any_strides);
    tcase_add_test(tests, a_constant_input_must_exist_and_stay_as_it_is);
    tcase_add_test(tests, a_copied_weight_outlives_its_packing);
    tcase_add_test(tests, a_default_is_a_constant_unless_it_is_replaced);
}
