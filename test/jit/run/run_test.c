// jit_program_run with shapes that change, in any layout, and with tensors that overlap.
#include "jit/plan/operand.h"
#include "lib/base/float_mode.h"
#include "test/support/api.h"
#include "test/support/random.h"

#include <fenv.h>
#include <float.h>
#include <sys/mman.h>

// ---- Shapes

static const char biased[] = "def f(x: f32[R, N], bias: f32[N]):\n  y = x + bias\n  return y";

START_TEST(a_new_size_makes_a_plan_and_no_kernel) {
    jit_program *program = program_of(biased, "");
    ck_assert_int_eq(jit_program_counter(program, "plans_made"), 0);
    float *x = ramp(1000), *y = ramp(1000);
    for (int round = 0; round < 2; round++)
        for (int64_t n = 70; n < 80; n++) {
            MUST(run_on, program, TENSORS(F32(x, 7, n), F32(x, n), F32(y, 7, n)));
            ASSERT_EACH(i, 7 * n, y[i] == (float)(i + i % n));
        }
    ck_assert_int_eq(jit_program_counter(program, "plans_made"), 10);
    ck_assert_int_eq(jit_program_counter(program, "kernels_compiled"), 1);
}

START_TEST(shapes_that_do_not_fit_name_the_input_the_dim_and_both_sizes) {
    float *x = ramp(6), y[6] = {0};
    REFUSED(JIT_ERR_SHAPE, "input 'bias': dim 0 (N) is 2, but 3 in input 'x'", run_on, program_of(biased, ""),
            TENSORS(F32(x, 2, 3), F32(x, 2), F32(y, 2, 3)));
    REFUSED(JIT_ERR_SHAPE, "test.jit:2:9: y = add: ", run_on,
            program_of("def f(a: f32[None], b: f32[None]):\n  y = a + b\n  return y", ""),
            TENSORS(F32(x, 6), F32(x, 5), F32(y, 6)));
    REFUSED(JIT_ERR_SHAPE, "reshape", run_on, program_of("def f(x: f32[N]):\n  return reshape(x, [2, -1])", ""),
            TENSORS(F32(x, 5), F32(y, 2, 2)));
    const int64_t huge = (int64_t)1 << 40;
    REFUSED(JIT_ERR_LIMIT, "overflows", run_on, program_of("def f(x: f32[N]):\n  return sum(x[:, None] * x)", ""),
            TENSORS(STRIDED(F32(x, huge), 0), {y, NULL, NULL, 0, JIT_F32}));
    ASSERT_FLOATS(y, 0, 0, 0, 0, 0, 0);
}

START_TEST(the_rank_may_be_unknown) {
    jit_graph *graph = new_graph(NULL);
    jit_graph_output(graph, "y", jit_sum(graph, jit_graph_input(graph, "x", JIT_F32, JIT_DYNAMIC, NULL), 1, 0));
    jit_program *program = compiled(graph, NULL);
    float y[4];
    MUST(run_on, program, TENSORS(F32(ramp(8), 2, 2, 2), F32(y, 2, 2)));
    ASSERT_FLOATS(y, 2, 4, 10, 12);
    REFUSED(JIT_ERR_SHAPE, "axis 1 is out of range", run_on, program, TENSORS(F32(ramp(8), 8), F32(y, 1)));
}

START_TEST(a_value_may_decide_a_shape) {
    jit_program *program = program_of("def f(x: f32[6], s: i64[2]):\n  return sum(reshape(x, shape=s), axis=1)", "");
    int64_t shape[] = {2, 3};
    float y[3];
    jit_tensor inputs[] = {F32(ramp(6), 6), TENSOR(JIT_I64, shape, 2)};
    MUST(jit_program_run, program, inputs, 2, &F32(y, 2), 1);
    ASSERT_FLOATS(y, 3, 12);
    shape[0] = 3, shape[1] = 2;
    jit_spec spec;
    MUST(jit_program_output_specs, program, inputs, 2, &spec, 1);
    ck_assert(spec.rank == 1 && spec.shape[0] == 3);
    MUST(jit_program_run, program, inputs, 2, &F32(y, 3), 1);
    ASSERT_FLOATS(y, 1, 5, 9);
    shape[0] = 4;
    REFUSED(JIT_ERR_SHAPE, "reshape", jit_program_run, program, inputs, 2, &F32(y, 3), 1);
    inputs[1].data = NULL;
    REFUSED(JIT_ERR_ARGUMENT, "input 's': its value decides a shape", jit_program_output_specs, program, inputs, 2,
            &spec, 1);
}

START_TEST(a_size_is_a_value) {
    jit_program *program = program_of("def f(x: f32[N]):\n  return x * astype(N, f32) + arange(stop=N, dtype=f32)", "");
    float *x = ramp(9), y[9];
    for (int64_t n = 0; n < 9; n++) {
        MUST(run_on, program, TENSORS(F32(x, n), F32(y, n)));
        ASSERT_EACH(i, n, y[i] == (float)(i * n + i));
    }
}

START_TEST(a_bad_index_is_an_error) {
    jit_program *program = program_of("def f(x: f32[4], at: i64[2]):\n  y = take(x, at)\n  return y", "");
    float y[2];
    REFUSED(JIT_ERR_INDEX, "y = take: index 4 is out of range for an axis of size 4", run_on, program,
            TENSORS(F32(ramp(4), 4), TENSOR(JIT_I64, INTS(0, 4), 2), F32(y, 2)));
    MUST(run_on, program, TENSORS(F32(ramp(4), 4), TENSOR(JIT_I64, INTS(-1, 1), 2), F32(y, 2)));
    ASSERT_FLOATS(y, 3, 1);
}

// ---- Layouts

START_TEST(strides_may_transpose_skip_reverse_and_repeat) {
    jit_program *program = program_of(biased, "");
    float *x = ramp(12), y[12] = {0};
    MUST(run_on, program, TENSORS(STRIDED(F32(x, 2, 3), 1, 2), STRIDED(F32(x + 10, 3), 0), F32(y, 2, 3)));
    ASSERT_FLOATS(y, 10, 12, 14, 11, 13, 15, 0);
    memset(y, 0, sizeof y);
    MUST(run_on, program, TENSORS(F32(x, 2, 3), STRIDED(F32(x + 2, 3), -1), STRIDED(F32(y + 10, 2, 3), -6, -2)));
    ASSERT_FLOATS(y, 5, 0, 5, 0, 5, 0, 2, 0, 2, 0, 2, 0);
}

START_TEST(empty_tensors_need_no_data_and_rank_0_no_shape) {
    MUST(run_on, program_of(biased, ""), TENSORS(F32(NULL, 0, 3), F32(ramp(3), 3), F32(NULL, 0, 3)));
    float scale = 3, y = -1;
    jit_program *program = program_of("def f(x: f32[N], s: f32[()]):\n  return sum(x) + s", "");
    MUST(run_on, program, TENSORS(F32(NULL, 0), {&scale, NULL, NULL, 0, JIT_F32}, {&y, NULL, NULL, 0, JIT_F32}));
    ck_assert_float_eq(y, 3);
}

// Large enough for streaming stores, which need aligned addresses.
START_TEST(data_needs_no_more_than_element_alignment) {
    const int64_t count = (int64_t)1 << 24;
    char *memory = NEW(test_arena, char, 4 * count + 64);
    jit_program *program = program_of("def f(x: f32[N]):\n  return x + 1.0", "");
    for (int offset = 4; offset >= 1; offset -= 3) {
        MUST(run_on, program, TENSORS(STRIDED(F32(FLOATS_OF(2), count), 0), F32(memory + offset, count)));
        float y = 0;
        ASSERT_EACH(i, count, (memcpy(&y, memory + offset + 4 * i, sizeof y), y == 3));
    }
}

START_TEST(a_tensor_may_have_over_2_to_the_31_elements) {
    const int64_t count = ((int64_t)1 << 31) + 77;
    uint8_t one = 1;
    int32_t total = 0;
    jit_program *program = program_of("def f(x: u8[N]):\n  return sum(astype(x, i32))", "");
    MUST(run_on, program, TENSORS(STRIDED(TENSOR(JIT_U8, &one, count), 0), {&total, NULL, NULL, 0, JIT_I32}));
    ck_assert_uint_eq((uint32_t)total, count);
}

START_TEST(offsets_may_be_over_2_to_the_32_elements) {
    const int64_t gap = ((int64_t)1 << 32) + 64, size = 2 * gap;
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(memory != MAP_FAILED);
    memory[3] = 5, memory[gap + 3] = 9;
    uint8_t picked = 0;
    MUST(run_on, program_of("def f(x: u8[N], at: i64[1]):\n  return take(x, at)", ""),
         TENSORS(TENSOR(JIT_U8, memory, size), TENSOR(JIT_I64, INTS(gap + 3), 1), TENSOR(JIT_U8, &picked, 1)));
    ck_assert_int_eq(picked, 9);
    MUST(run_on, program_of("def f(x: u8[2, 8]):\n  return x + flip(x, axis=0)", ""),
         TENSORS(STRIDED(TENSOR(JIT_U8, memory, 2, 8), gap, 1), STRIDED(TENSOR(JIT_U8, memory + 8, 2, 8), gap, 1)));
    ck_assert(memory[11] == 14 && memory[gap + 11] == 14);
    munmap(memory, size);
}

START_TEST(the_hosts_rounding_mode_changes_nothing_and_is_kept) {
    jit_program *program = program_of("def f(x: f32[1]):\n  return x + 1.0", "");
    float y = 0;
    fesetround(FE_UPWARD);
    MUST(run_on, program, TENSORS(F32(FLOATS_OF(FLT_MIN), 1), F32(&y, 1)));
    ck_assert((read_float_mode() & FLOAT_MODE_BITS) != STANDARD_FLOAT_MODE);
    fesetround(FE_TONEAREST);
    ck_assert_float_eq(y, 1);
}

// ---- Overlap

static size_t bytes_copied(jit_program *program, const jit_tensor *tensors) {
    jit_call *call = new_call(program);
    MUST(bind_to, call, program, tensors);
    return jit_call_scratch_size(call);
}

START_TEST(in_place_and_disjoint_slices_cost_no_copy) {
    jit_program *program = program_of("def f(x: f32[N]):\n  return x * 2.0", "");
    float *x = ramp(6);
    const jit_tensor *in_place = TENSORS(F32(x, 6), F32(x, 6));
    const jit_tensor *interleaved = TENSORS(STRIDED(F32(x, 3), 2), STRIDED(F32(x + 1, 3), 2));
    MUST(run_on, program, in_place);
    MUST(run_on, program, interleaved);
    ASSERT_FLOATS(x, 0, 0, 4, 8, 8, 16);
    ck_assert(!bytes_copied(program, in_place) && !bytes_copied(program, interleaved));
    ck_assert(bytes_copied(program, TENSORS(F32(x, 5), F32(x + 1, 5))));
}

// One program meets each overlap right after tensors of the same shapes that have none, or another one.
START_TEST(any_overlap_with_an_input_gives_the_right_values) {
    enum { N = 300 };
    static const char *const bodies[] = {"x * 2.0", "flip(x)", "x - x[0]", "x", "cumulative_sum(x) + flip(x)"};
    jit_program *program = program_of(arena_printf(test_arena, "def f(x: f32[%d]):\n  return %s", N, bodies[_i / 2]),
                                      _i % 2 ? "fuse=off" : "");
    static const int shifts[] = {0, N, 1, -1, 0, -N, N - 1};
    float *expected = ramp(N);
    MUST(run_on, program, TENSORS(F32(ramp(2 * N) + N, N), F32(expected, N)));
    for (int s = 0; s < COUNT_OF(shifts); s++) {
        float *x = ramp(3 * N) + N;
        MUST(run_on, program, TENSORS(F32(x, N), F32(x + shifts[s], N)));
        assert_floats(x + shifts[s], expected, N);
    }
}

START_TEST(outputs_may_swap_with_inputs_but_not_overlap_each_other) {
    jit_program *program = program_of("def f(a: f32[2], b: f32[3]):\n  p = b[1:]\n  q = a + 10.0\n  return p, q", "");
    float *x = ramp(5);
    MUST(run_on, program, TENSORS(F32(x, 2), F32(x + 2, 3), F32(x, 2), F32(x + 3, 2)));
    ASSERT_FLOATS(x, 3, 4, 2, 10, 11);
    float y[3] = {0};
    REFUSED(JIT_ERR_ARGUMENT, "outputs 'p' and 'q' overlap", run_on, program,
            TENSORS(F32(x, 2), F32(x + 2, 3), F32(y, 2), F32(y + 1, 2)));
    ASSERT_FLOATS(y, 0, 0, 0);
}

enum { FIELD = 512 };

// Counts the operand's elements on each byte of a field, around whose middle it lies.
static Operand paint(Random *random, uint8_t *field, uint8_t **data) {
    int64_t shape[3], strides[3];
    for (int i = 0; i < 3; i++) shape[i] = 1 + random_below(random, 3), strides[i] = random_below(random, 17) - 8;
    jit_dtype dtype = one_in(random, 2) ? JIT_U8 : JIT_F32;
    int size = dtype_size(dtype), start = FIELD / 2 + random_below(random, 48);
    for (int i = 0; i < shape[0] * shape[1] * shape[2]; i++) {
        int64_t at =
            i % shape[0] * strides[0] + i / shape[0] % shape[1] * strides[1] + i / shape[0] / shape[1] * strides[2];
        for (int byte = 0; byte < size; byte++) field[start + at * size + byte]++;
    }
    *data += start;
    Operand operand;
    operand_from_tensor(&(jit_tensor){NULL, shape, strides, 3, dtype}, &operand, NULL);
    return operand;
}

static bool judges_a_random_pair_rightly(Random *random) {
    uint8_t first[FIELD] = {0}, second[FIELD] = {0}, *a_data = first, *b_data = first;
    Operand a = paint(random, first, &a_data), b = paint(random, second, &b_data);
    bool is_shared = false, is_repeated = false;
    for (int i = 0; i < FIELD; i++) is_shared |= first[i] && second[i], is_repeated |= first[i] > 1;
    return operands_overlap(&a, a_data, &b, b_data) == is_shared && operand_overlaps_itself(&a) == is_repeated;
}

START_TEST(overlap_is_judged_exactly) {
    Random random = {1};
    ASSERT_EACH(i, 50000, judges_a_random_pair_rightly(&random));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_new_size_makes_a_plan_and_no_kernel);
    tcase_add_test(tests, shapes_that_do_not_fit_name_the_input_the_dim_and_both_sizes);
    tcase_add_test(tests, the_rank_may_be_unknown);
    tcase_add_test(tests, a_value_may_decide_a_shape);
    tcase_add_test(tests, a_size_is_a_value);
    tcase_add_test(tests, a_bad_index_is_an_error);
    tcase_add_test(tests, strides_may_transpose_skip_reverse_and_repeat);
    tcase_add_test(tests, empty_tensors_need_no_data_and_rank_0_no_shape);
    tcase_add_test(tests, data_needs_no_more_than_element_alignment);
    tcase_add_test(tests, a_tensor_may_have_over_2_to_the_31_elements);
    tcase_add_test(tests, offsets_may_be_over_2_to_the_32_elements);
    tcase_add_test(tests, the_hosts_rounding_mode_changes_nothing_and_is_kept);
    tcase_add_test(tests, in_place_and_disjoint_slices_cost_no_copy);
    tcase_add_test(tests, outputs_may_swap_with_inputs_but_not_overlap_each_other);
    tcase_add_test(tests, overlap_is_judged_exactly);
    tcase_add_loop_test(tests, any_overlap_with_an_input_gives_the_right_values, 0, 10);
}
