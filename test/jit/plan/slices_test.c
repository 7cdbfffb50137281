// Slices at run-time offsets, and state that stays in place. The random graphs compare many more with the reference.
#include "lib/base/text.h"
#include "test/support/api.h"

#include <sys/mman.h>

#define I64(value) ((jit_tensor){&(int64_t){value}, .dtype = JIT_I64})

// The bytes of working memory that a run on these tensors takes, which would include any copy of the state.
static size_t scratch_for(jit_program *program, const jit_tensor *tensors) {
    jit_call *call = new_call(program);
    MUST(bind_to, call, program, tensors);
    MUST(jit_call_run, call, NULL, NULL);
    return jit_call_scratch_size(call);
}

START_TEST(new_offsets_make_no_new_plan) {
    jit_program *program = program_of("def f(x: f32[4, 6], i: i64[()], j: i64[()]):\n"
                                      "  return dynamic_slice(x, i, j, sizes=[2, 3]) * 2",
                                      "");
    float *x = ramp(24), y[6];
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 4; j++) {
            MUST(run_on, program, TENSORS(F32(x, 4, 6), I64(i), I64(j), F32(y, 2, 3)));
            ASSERT_EACH(at, 6, y[at] == 2 * x[(i + at / 3) * 6 + j + at % 3]);
        }
    ck_assert_int_eq(jit_program_counter(program, "plans_made"), 1);
}

START_TEST(an_input_is_left_alone_unless_it_is_the_output) {
    jit_program *program = program_of("def f(x: f32[4], u: f32[2], i: i64[()]):\n  return update_slice(x, -u, i)", "");
    float x[] = {1, 2, 3, 4}, u[] = {8, 9}, y[4];
    MUST(run_on, program, TENSORS(F32(x, 4), F32(u, 2), I64(1), F32(y, 4)));
    ASSERT_FLOATS(x, 1, 2, 3, 4);
    ASSERT_FLOATS(y, 1, -8, -9, 4);
    ck_assert_int_eq(scratch_for(program, TENSORS(F32(x, 4), F32(u, 2), I64(2), F32(x, 4))), 0);
    ASSERT_FLOATS(x, 1, 2, -8, -9);
    MUST(run_on, program, TENSORS(F32(x, 4), F32(x + 1, 2), I64(2), F32(x, 4)));
    ASSERT_FLOATS(x, 1, 2, -2, 8);
}

// Each of these rewrites rows of a state of 4 MB. What it reads of the old state is a few rows at most.
static const struct {
    const char *body;
    float first, second; // of column 0, where rows 0 and 1 start as 0 and 1000
} rewrites[] = {
    {"update_slice(x, dynamic_slice(x, i, sizes=1) + 5, i + 1)", 0, 5},
    {"update_slice(x, dynamic_slice(x, i + 1, sizes=3), i)", 1000, 2000},
    {"update_slice(update_slice(x, dynamic_slice(x, 1, sizes=1), i), dynamic_slice(x, i, sizes=1), 1)", 1000, 0},
    {"update_slice(update_slice(x, x[1:2] + 1, i), x[0:1] + 2, 1)", 1001, 2},
    {"scatter_nd(scatter_nd(x, reshape(i, [1]), x[7]), [-999], x[9])", 7000, 9000},
    {"update_cache(x, x[::-1, 3:4], reshape(i, [1]), axis=1)", 999003, 998003},
};

START_TEST(state_is_not_copied) {
    Text text = {.arena = test_arena};
    text_printf(&text, "def f(x: f32[1000, 1000], i: i64[()]):\n  return %s", rewrites[_i].body);
    float *x = ramp(1000000);
    size_t bytes = scratch_for(program_of(text.data, ""), TENSORS(F32(x, 1000, 1000), I64(0), F32(x, 1000, 1000)));
    ck_assert(x[0] == rewrites[_i].first && x[1000] == rewrites[_i].second);
    ASSERT_EACH(at, 997000, at % 1000 == 0 || x[3000 + at] == (float)(3000 + at));
    ck_assert_int_lt(bytes, 40000);
}

START_TEST(a_reader_of_the_old_state_runs_first) {
    jit_program *program = program_of("def f(x: f32[9000], u: f32[1], i: i64[()]):\n"
                                      "  return update_slice(x, u, i), max(x)",
                                      "");
    float *x = ramp(9000), u = -1, most = 0;
    ck_assert_int_lt(scratch_for(program, TENSORS(F32(x, 9000), F32(&u, 1), I64(8999), F32(x, 9000),
                                                  (jit_tensor){&most, .dtype = JIT_F32})),
                     9000);
    ck_assert(most == 8999 && x[8999] == -1);
}

START_TEST(a_reader_that_needs_both_states_gets_both) {
    jit_program *program = program_of("def f(x: f32[3], u: f32[1], i: i64[()]):\n"
                                      "  old = x + 1\n"
                                      "  return update_slice(old, u, i) - old",
                                      "");
    float x[] = {1, 2, 3};
    MUST(run_on, program, TENSORS(F32(x, 3), F32(FLOATS_OF(10), 1), I64(1), F32(x, 3)));
    ASSERT_FLOATS(x, 0, 7, 0);
}

START_TEST(a_chain_of_updates_has_one_buffer) {
    enum { ROWS = 300 };
    jit_graph *graph = new_graph(NULL);
    jit_id row = jit_graph_input(graph, "row", JIT_F32, 2, INTS(1, 8));
    jit_id table =
        jit_graph_apply(graph, "full", NULL, 0,
                        (jit_attr[]){jit_attr_ints("shape", INTS(ROWS, 8), 2), jit_attr_float("fill_value", 1)}, 2);
    for (int i = 0; i < ROWS; i += 2) {
        jit_id number = jit_graph_scalar(graph, JIT_F32, i), offset = jit_graph_scalar(graph, JIT_I64, i);
        table = jit_update_slice(
            graph, table,
            jit_add(graph, jit_dynamic_slice(graph, row, jit_graph_scalar(graph, JIT_I64, 0), 1, 0), number), offset,
            0);
    }
    jit_graph_output(graph, "y", jit_multiply(graph, table, table));
    jit_program *program = compiled(graph, NULL);
    ck_assert_int_eq(jit_program_counter(program, "intermediate_bytes"), ROWS * 8 * 4);
    float *y = ramp(ROWS * 8L);
    for (int run = 0; run < 2; run++) {
        MUST(run_on, program, TENSORS(F32(ramp(8), 1, 8), F32(y, ROWS, 8)));
        for (int i = 0; i < ROWS; i++) ASSERT_EACH(j, 8, y[i * 8L + j] == (i % 2 ? 1 : (float)((i + j) * (i + j))));
    }
}

static void add_up(const float *x, float *sum, int count) {
    for (*sum = 0; count--;) *sum += x[count];
}

// The op reads its input as row-major, whereas the slice has the strides of the table, and the table those of the
// output.
START_TEST(a_host_op_gets_slices_and_state_row_major) {
    const jit_native_argument arguments[] = {
        {JIT_NATIVE_DATA, .tensor = 0}, {JIT_NATIVE_DATA, .tensor = 1}, {JIT_NATIVE_NUMBER, JIT_I32, .number = 2}};
    jit_host_op op = {.size = sizeof op,
                      .name = "user_first_two",
                      .output_count = 1,
                      .outputs = &(jit_spec){JIT_F32, 1, {1}},
                      .native = (void (*)(void))add_up,
                      .arguments = arguments,
                      .argument_count = 3};
    MUST(jit_engine_add_host_op, NULL, &op);
    jit_program *program = program_of("def f(x: f32[2, 3], i: i64[()]):\n"
                                      "  table = x + 1\n"
                                      "  column = user_first_two(dynamic_slice(table, i, sizes=1, axes=1))\n"
                                      "  return update_slice(table, stack(column, user_first_two(table)), i, axes=1)",
                                      "");
    float y[6];
    MUST(run_on, program, TENSORS(F32(ramp(6), 2, 3), I64(1), STRIDED(F32(y, 2, 3), 1, 2)));
    ASSERT_FLOATS(y, 1, 4, 7, 3, 3, 6);
}

START_TEST(an_offset_out_of_range_writes_nothing) {
    jit_program *program =
        program_of("def f(x: f32[4], u: f32[2], i: i64[()]):\n  y = update_slice(x, u, i)\n  return y", "");
    float x[] = {7, 7, 1, 2, 3, 4, 7, 7}, u[] = {8, 9};
    REFUSED(JIT_ERR_INDEX, "y = update_slice: offset 3 is out of range for a slice of size 2 on an axis of size 4",
            run_on, program, TENSORS(F32(x + 2, 4), F32(u, 2), I64(3), F32(x + 2, 4)));
    static const int64_t offsets[] = {-1, -4, 4, INT64_MAX, INT64_MIN};
    for (int i = 0; i < COUNT_OF(offsets); i++)
        REFUSED(JIT_ERR_INDEX, "out of range", run_on, program,
                TENSORS(F32(x + 2, 4), F32(u, 2), I64(offsets[i]), F32(x + 2, 4)));
    ASSERT_FLOATS(x, 7, 7, 1, 2, 3, 4, 7, 7);
}

START_TEST(an_offset_may_count_from_the_end) {
    jit_program *program =
        program_of("def f(x: f32[5], i: i64[()]):\n  return dynamic_slice(x, i, sizes=2, from_end=True)", "");
    float y[2];
    MUST(run_on, program, TENSORS(F32(ramp(5), 5), I64(-3), F32(y, 2)));
    ASSERT_FLOATS(y, 2, 3);
    REFUSED(JIT_ERR_INDEX, "offset -1 is", run_on, program, TENSORS(F32(ramp(5), 5), I64(-1), F32(y, 2)));
    REFUSED(JIT_ERR_INDEX, "offset -6 is", run_on, program, TENSORS(F32(ramp(5), 5), I64(-6), F32(y, 2)));
}

static const struct {
    const char *call, *words;
    jit_status status;
} mistakes[] = {
    {"update_slice(x, x)", "needs at least one offset", JIT_ERR_ARGUMENT},
    {"update_slice(x, x, [0, 0])", "each offset is one integer, not i64[2]", JIT_ERR_SHAPE},
    {"update_slice(x, x, x[0, 0])", "f32", JIT_ERR_DTYPE},
    {"update_slice(x, x[0], 0)", "ranks differ", JIT_ERR_SHAPE},
    {"update_slice(x, x[:, 1:], 0)", "sizes differ on an axis that has no offset", JIT_ERR_SHAPE},
    {"dynamic_slice(x, 0, sizes=3)", "the slice is larger than the tensor", JIT_ERR_SHAPE},
    {"dynamic_slice(x, 0, 0, sizes=1)", "there are 2 offsets but 1 sizes", JIT_ERR_ARGUMENT},
    {"dynamic_slice(x, 0, 0, 0, sizes=[1, 1, 1])", "3 offsets are given", JIT_ERR_SHAPE},
    {"update_cache(x, x, [0, 0])", "the axis cannot be 0", JIT_ERR_ARGUMENT},
    {"update_cache(x, x, [0, 0, 0], axis=1)", "one position for each entry", JIT_ERR_SHAPE},
};

START_TEST(a_slice_that_cannot_fit_is_refused) {
    Text text = {.arena = test_arena};
    text_printf(&text, "def f(x: f32[2, 3]):\n  return %s", mistakes[_i].call);
    jit_graph *graph = NULL;
    REFUSED(mistakes[_i].status, mistakes[_i].words, jit_graph_parse, NULL, "f.jit", text.data, text.size, &graph);
}

// The old rows are read-only, so writing even the same values there would end the test.
START_TEST(a_concat_onto_a_cache_writes_only_the_new_rows) {
    enum { HEADS = 2, ROOM = 3, ROW = 1 << 14 };
    jit_program *program = program_of("def f(past: f32[2, P, 16384], new: f32[2, 1, 16384]):\n"
                                      "  present = concat(past, -new, axis=1)\n"
                                      "  return present, max(present)",
                                      "");
    size_t row_bytes = ROW * sizeof(float);
    float *cache = mmap(NULL, row_bytes * HEADS * ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    float *fresh = ramp(ROW * 2L), most = 1;
    for (int64_t length = 0; length < ROOM; length++) {
        jit_tensor past = STRIDED(F32(cache, HEADS, length, ROW), ROOM * ROW, ROW, 1);
        jit_tensor present = STRIDED(F32(cache, HEADS, length + 1, ROW), ROOM * ROW, ROW, 1);
        jit_tensor result = {&most, .dtype = JIT_F32};
        ck_assert_int_lt(scratch_for(program, TENSORS(past, F32(fresh, HEADS, 1, ROW), present, result)), row_bytes);
        for (int64_t head = 0; head < HEADS; head++)
            mprotect(cache + (head * ROOM + length) * ROW, row_bytes, PROT_READ);
    }
    ASSERT_EACH(at, (int64_t)HEADS * ROOM * ROW, cache[at] == -fresh[at / ROW / ROOM * ROW + at % ROW]);
    ck_assert(most == 0);
    munmap(cache, row_bytes * HEADS * ROOM);
}

// The second case reads the past after the update has overwritten a part of it, and so needs a copy.
START_TEST(a_cache_may_grow_and_then_be_updated) {
    enum { PAST = 1 << 14 };
    Text text = {.arena = test_arena};
    text_printf(&text,
                "def f(past: f32[P], new: f32[1], i: i64[()]):\n"
                "  present = update_slice(concat(past, new), -new, i)\n"
                "  return present, max(%s - present[:-1])",
                _i ? "past" : "5");
    float *cache = ramp(PAST + 1), fresh = 7, most;
    jit_tensor result = {&most, .dtype = JIT_F32};
    size_t bytes = scratch_for(program_of(text.data, ""),
                               TENSORS(F32(cache, PAST), F32(&fresh, 1), I64(5), F32(cache, PAST + 1), result));
    ASSERT_EACH(at, PAST + 1, cache[at] == (at == 5 ? -7 : at == PAST ? 7 : (float)at));
    ck_assert(most == 12 && (bytes >= PAST * sizeof(float)) == _i);
}

START_TEST(no_length_of_a_prepared_cache_compiles) {
    enum { ROOM = 40 };
    jit_program *program = program_of("def f(past: f32[2, P, 3], new: f32[2, 1, 3]):\n"
                                      "  present = concat(past, new, axis=1)\n"
                                      "  return present, sum(present, axis=1)",
                                      "");
    float cache[2 * ROOM * 3], sums[6];
    int64_t past[] = {2, 0, 3}, present[] = {2, 0, 3}, strides[] = {ROOM * 3L, 3, 1};
    jit_tensor tensors[] = {{cache, past, strides, 3, JIT_F32},
                            F32(ramp(6), 2, 1, 3),
                            {cache, present, strides, 3, JIT_F32},
                            F32(sums, 2, 3)};
    MUST(jit_program_prepare_like, program, &(jit_dim_range){"P", 0, ROOM - 1}, 1, tensors, 2, tensors + 2, 2);
    int64_t plans = jit_program_counter(program, "plans_made");
    for (; past[1] < ROOM; past[1]++) {
        present[1]++;
        MUST(run_on, program, tensors);
    }
    ASSERT_EACH(i, 6, sums[i] == (float)(i * ROOM));
    ck_assert_int_eq(jit_program_counter(program, "plans_made"), plans);
    REFUSED(JIT_ERR_ARGUMENT, "overlap itself", jit_program_prepare_like, program, &(jit_dim_range){"P", ROOM, ROOM}, 1,
            tensors, 2, tensors + 2, 2);
    REFUSED(JIT_ERR_SHAPE, "its rank is 3, but must be 2", jit_program_prepare_like, program, NULL, 0, tensors, 2,
            TENSORS(tensors[0], tensors[0]), 2);
}

static const char *const attention_steps[] = {
    "attention(q, f32(k), f32(v))",
    "softmax((q * 0.5) @ (matrix_transpose(repeat(f32(k), 4, 1)) * 0.5)) @ repeat(f32(v), 4, 1)",
};

START_TEST(a_step_of_attention_makes_no_copy_of_the_cache) {
    Text text = {.arena = test_arena};
    const char *dtype = _i % 2 ? "f16" : "f32";
    text_printf(&text, "def f(q: f32[1, 8, 1, 128], k: %s[1, 2, 3001, 128], v: %s[1, 2, 3001, 128]):\n  return %s",
                dtype, dtype, attention_steps[_i / 2]);
    ck_assert_int_lt(jit_program_counter(program_of(text.data, ""), "intermediate_bytes"), 3001L * 128);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_host_op_gets_slices_and_state_row_major);
    tcase_add_loop_test(tests, a_step_of_attention_makes_no_copy_of_the_cache, 0, 2 * COUNT_OF(attention_steps));
    tcase_add_loop_test(tests, a_cache_may_grow_and_then_be_updated, 0, 2);
    tcase_add_test(tests, no_length_of_a_prepared_cache_compiles);
    tcase_add_test(tests, new_offsets_make_no_new_plan);
    tcase_add_test(tests, an_input_is_left_alone_unless_it_is_the_output);
    tcase_add_loop_test(tests, state_is_not_copied, 0, COUNT_OF(rewrites));
    tcase_add_test(tests, a_reader_of_the_old_state_runs_first);
    tcase_add_test(tests, a_reader_that_needs_both_states_gets_both);
    tcase_add_test(tests, a_chain_of_updates_has_one_buffer);
    tcase_add_test(tests, an_offset_out_of_range_writes_nothing);
    tcase_add_test(tests, an_offset_may_count_from_the_end);
    tcase_add_loop_test(tests, a_slice_that_cannot_fit_is_refused, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, a_concat_onto_a_cache_writes_only_the_new_rows);
}
