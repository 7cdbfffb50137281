// `if` and `loop`, from text and from the C API.
#include "lib/base/text.h"
#include "test/support/api.h"

#define I64(value) ((jit_tensor){&(int64_t){value}, .dtype = JIT_I64})
#define BOOL(value) ((jit_tensor){&(bool){value}, .dtype = JIT_BOOL})

#define BRANCHES "def double(x):\n  return x * 2\ndef negate(x):\n  return -x\n"

START_TEST(a_condition_on_data_is_taken_at_run_time) {
    jit_program *program =
        program_of(BRANCHES "def f(x: f32[N]):\n  return if_(double, negate, sum(x) > 0, x) + 1", "");
    float y[2];
    MUST(run_on, program, TENSORS(F32(FLOATS_OF(1, 2), 2), F32(y, 2)));
    ASSERT_FLOATS(y, 3, 5);
    MUST(run_on, program, TENSORS(F32(FLOATS_OF(1, -2), 2), F32(y, 2)));
    ASSERT_FLOATS(y, 0, 3);
    ck_assert_int_eq(jit_program_counter(program, "plans_made"), 1);
}

START_TEST(a_condition_on_shapes_is_a_guard) {
    jit_program *program = program_of("def total(x):\n  return sum(x, keepdims=True)\ndef same(x):\n  return x\n"
                                      "def f(x: f32[N]):\n  return if_(total, same, size(x) > 2, x)",
                                      "");
    float y[2];
    for (int n = 3; n < 6; n++) {
        MUST(run_on, program, TENSORS(F32(ramp(n), n), F32(y, 1)));
        ck_assert(2 * y[0] == (float)(n * (n - 1)));
    }
    ck_assert_int_eq(jit_program_counter(program, "graphs_fused"), 1);
    MUST(run_on, program, TENSORS(F32(ramp(2), 2), F32(y, 2)));
    ASSERT_FLOATS(y, 0, 1);
}

// Each body takes (i, a, b, w), starts from a = [1, 2], b = [3, 4] and w = [10, 20], and has three turns.
static const struct {
    const char *body;
    float a[2], b[2];
} turns[] = {
    {"b, a", {3, 4}, {1, 2}},
    {"b, a + b", {7, 10}, {11, 16}},
    {"a, a", {1, 2}, {1, 2}},
    {"w, a", {10, 20}, {10, 20}},
    {"flip(a) + f32(i), b + w * w", {5, 4}, {303, 1204}},
    {"update_slice(a, b[:1], i % 2), a", {3, 1}, {3, 1}},
    {"update_slice(b, a[:1] + 1, 0), update_slice(a, b[1:] + 10, 1)", {4, 24}, {3, 34}},
    {"update_slice(a, dynamic_slice(a, 1, sizes=1) * 2, 0), b + sum(a)", {4, 2}, {18, 19}},
    {"update_slice(a, a[1:] * 2, 1), update_slice(b, b[:1] + a[1:], 0)", {1, 16}, {17, 4}},
    {"update_slice(a, a[:1] + 1, 1), update_slice(b, dynamic_slice(b, i % 2, sizes=1) * 2, i % 2)", {1, 2}, {12, 8}},
    {"if_(double, negate, i == 1, a), b", {2, 4}, {3, 4}},
    {"loop(add_to, i + 1, a, b), b + 1", {27, 34}, {6, 7}},
    {"loop(add_to, 2, a, a), a", {27, 54}, {9, 18}},
    {"a + sum(arange(stop=i + 1, dtype=f32)), b", {5, 6}, {3, 4}},
};

START_TEST(carried_values_are_those_of_the_turn_before) {
    const char *text =
        arena_printf(test_arena,
                     BRANCHES "def add_to(i, x, y):\n  return x + y\ndef step(i, a, b, w):\n  return %s\n"
                              "def f(a: f32[2], b: f32[2], w: f32[2]):\n  return loop(step, 3, a, b, w)",
                     turns[_i / 3].body);
    jit_program *program = program_of(text, _i % 3 == 1 ? "fuse=off" : "");
    if (_i % 3 == 2) program = program_of(dump_of(program, "fused"), "");
    float a[] = {1, 2}, b[] = {3, 4}, w[] = {10, 20}, y[3];
    MUST(run_on, program, TENSORS(F32(a, 2), F32(b, 2), F32(w, 2), STRIDED(F32(y, 2), 2), F32(b, 2)));
    assert_floats(FLOATS_OF(y[0], y[2]), turns[_i / 3].a, 2);
    assert_floats(b, turns[_i / 3].b, 2);
    ASSERT_FLOATS(a, 1, 2);
}

// Each replaces a box of x, and reads x in that box or elsewhere.
static const struct {
    const char *update;
    bool is_in_place;
} boxes[] = {
    {"x[1:, 2:] * 2 + 1, 1, 2", true},
    {"dynamic_slice(x, i, sizes=60)[:, 3:] + 1, i, 3", true},
    {"x - dynamic_slice(x, i, sizes=1) * dynamic_slice(x, i, sizes=1, axes=1) / 65536, 0", true},
    {"x[:-1, :-2] * 2 + 1, 1, 2", false},
    {"x[1:, 2:] + x[:-1, 2:], 1, 2", false},
};

START_TEST(a_box_is_overwritten_only_where_each_element_is_read_as_it_is_replaced) {
    enum { SIDE = 64, COUNT = SIDE * SIDE };
    const char *text = arena_printf(test_arena,
                                    "def step(i, x):\n  return update_slice(x, %s)\n"
                                    "def f(x: f32[64, 64]):\n  return loop(step, 3, x)",
                                    boxes[_i].update);
    jit_program *program = program_of(text, ""), *unfused = program_of(text, "fuse=off");
    float *x = ramp(COUNT), expected[COUNT];
    MUST(run_on, unfused, TENSORS(F32(x, SIDE, SIDE), F32(expected, SIDE, SIDE)));
    MUST(run_on, program, TENSORS(F32(x, SIDE, SIDE), F32(x, SIDE, SIDE)));
    assert_floats(x, expected, COUNT);
    ck_assert((jit_program_counter(program, "intermediate_bytes") < COUNT) == boxes[_i].is_in_place);
}

START_TEST(a_count_makes_no_new_plan_and_state_stays_in_place) {
    jit_program *program =
        program_of("def step(i, x):\n  return update_slice(x, dynamic_slice(x, i, sizes=1) + 1, i + 1)\n"
                   "def sweep(i, x, n):\n  return loop(step, n, x)\n"
                   "def f(x: f32[1000, 100], n: i64[()]):\n  return loop(sweep, 2, x, n)",
                   "");
    float *x = ramp(100000);
    jit_call *call = new_call(program);
    for (int n = -1; n < 4; n++) {
        MUST(bind_to, call, program, TENSORS(F32(x, 1000, 100), I64(n), F32(x, 1000, 100)));
        MUST(run_on, program, TENSORS(F32(x, 1000, 100), I64(n), F32(x, 1000, 100)));
        ASSERT_EACH(row, 1000, x[100 * row] == (float)(row <= n ? row : 100 * row));
    }
    ck_assert_uint_lt(jit_call_scratch_size(call), 2000);
    ck_assert_int_eq(jit_program_counter(program, "plans_made"), 1);
    REFUSED(JIT_ERR_INDEX, "offset 1000 is out of range", run_on, program,
            TENSORS(F32(x, 1000, 100), I64(1000), F32(x, 1000, 100)));
}

START_TEST(elementwise_work_on_a_carried_value_needs_no_second_buffer) {
    jit_program *program =
        program_of("def step(i, x):\n  return x * 2 + 1\ndef f(x: f32[50000]):\n  return loop(step, 3, x)", "");
    float *x = ramp(50000);
    MUST(run_on, program, TENSORS(F32(x, 50000), F32(x, 50000)));
    ASSERT_EACH(i, 50000, x[i] == (float)(8 * i + 7));
    ck_assert_int_lt(jit_program_counter(program, "intermediate_bytes"), 1000);
}

START_TEST(results_are_stacked_for_any_length) {
    jit_program *program = program_of("def step(i, total, x):\n  next = total + take(x, i)\n  return next, next\n"
                                      "def f(x: f32[N]):\n  return loop(step, size(x), f32(0), x, stacked=1)",
                                      "");
    float total, y[5];
    for (int n = 1; n <= 5; n++) {
        MUST(run_on, program, TENSORS(F32(ramp(n), n), (jit_tensor){&total, .dtype = JIT_F32}, F32(y, n)));
        ASSERT_EACH(i, n, 2 * y[i] == (float)(i * (i + 1)));
        ck_assert(total == y[n - 1]);
    }
}

START_TEST(what_does_not_change_leaves_the_loop) {
    const char *text = dump_of(program_of("def step(i, x, w):\n  return x * exp(w)\n"
                                          "def f(x: f32[8], w: f32[8], n: i64[()]):\n  return loop(step, n, x, w)",
                                          ""),
                               "explain");
    ASSERT_CONTAINS(text, "loop: ");
    ASSERT_CONTAINS(strstr(text, "exp"), "loop: ");
    ASSERT_CONTAINS(strstr(text, "loop: "), "multiply");
}

static void add_first_two(const float *x, float *sum) { *sum = x[0] + x[1]; }

// The op reads its input as row-major, whereas the carried value lies in an output with gaps.
START_TEST(a_host_op_runs_in_each_turn_on_row_major_tensors) {
    jit_host_op op = {.size = sizeof op,
                      .name = "first_two",
                      .output_count = 1,
                      .outputs = &(jit_spec){JIT_F32, 1, {1}},
                      .native = (void (*)(void))add_first_two,
                      .arguments =
                          (jit_native_argument[]){{JIT_NATIVE_DATA, .tensor = 0}, {JIT_NATIVE_DATA, .tensor = 1}},
                      .argument_count = 2};
    MUST(jit_engine_add_host_op, NULL, &op);
    jit_program *program =
        program_of("def step(i, x, last):\n  x = update_slice(x, first_two(x), i % 2)\n  return x, first_two(x)\n"
                   "def f(x: f32[2]):\n  return loop(step, 3, x, x[:1])",
                   "");
    float y[3] = {0}, last;
    MUST(run_on, program, TENSORS(F32(FLOATS_OF(1, 2), 2), STRIDED(F32(y, 2), 2), F32(&last, 1)));
    ASSERT_FLOATS(y, 8, 0, 5);
    ck_assert(last == 13);
}

static int32_t is_set(void *flag) { return *(bool *)flag; }

START_TEST(a_loop_that_never_ends_can_be_cancelled) {
    bool stops = false;
    jit_options *options = options_of("");
    MUST(jit_options_set_cancel, options, &(jit_cancel){sizeof(jit_cancel), &stops, is_set});
    jit_program *program = compiled(
        parsed(NULL,
               "def step(i, go, x):\n  return x < 100, x * 2\n"
               "def f(x: f32[1]):\n  go, y = loop(step, 9000000000000000000, x == x, x, conditional=True)\n  return y"),
        options);
    float y;
    MUST(run_on, program, TENSORS(F32(FLOATS_OF(1), 1), F32(&y, 1)));
    ck_assert(y == 256);
    stops = true;
    REFUSED(JIT_ERR_CANCELLED, "cancel", run_on, program, TENSORS(F32(FLOATS_OF(0), 1), F32(&y, 1)));
}

START_TEST(types_that_disagree_are_refused) {
    float y[4];
    jit_program *program = program_of(BRANCHES "def half(x):\n  return x[:2]\n"
                                               "def f(p: bool[()], x: f32[N]):\n  return if_(double, half, p, x)",
                                      "");
    REFUSED(JIT_ERR_SHAPE, "disagree on result 1: f32[4] and f32[2]", run_on, program,
            TENSORS(BOOL(true), F32(y, 4), F32(y, 4)));
    const char *text = "def grow(i, x):\n  return concat([x, x])\ndef f(x: f32[4]):\n  return loop(grow, 2, x)";
    jit_graph *graph = NULL;
    REFUSED(JIT_ERR_SHAPE, "f32[4] before a turn and f32[8] after it", jit_graph_parse, NULL, "f.jit", text,
            strlen(text), &graph);
}

// Each level runs the one within it twice, and the innermost adds 1.
static jit_graph *nested_loops(int levels, bool is_body) {
    jit_graph *graph = new_graph(NULL);
    if (is_body) jit_graph_input(graph, "i", JIT_I64, 0, NULL);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 1, INTS(1));
    jit_graph_output(
        graph, "y",
        levels
            ? jit_graph_loop(graph, jit_graph_scalar(graph, JIT_I64, 2), nested_loops(levels - 1, true), &x, 1, NULL, 0)
            : jit_graph_apply(graph, "add", (jit_id[]){x, jit_graph_scalar(graph, JIT_F32, 1)}, 2, NULL, 0));
    return graph;
}

START_TEST(loops_nest_up_to_a_limit_and_run_in_parts) {
    jit_program *program = compiled(nested_loops(8, false), NULL);
    jit_call *call = new_call(program);
    float x = 0, y = 0;
    size_t steps = 0;
    MUST(bind_to, call, program, TENSORS(F32(&x, 1), F32(&y, 1)));
    MUST(jit_call_begin, call, NULL, NULL, &steps);
    for (size_t step = 0; step < steps; step++) MUST(jit_call_run_part, call, step, 0, 1);
    ck_assert(y == 256);
    REFUSED(JIT_ERR_LIMIT, "nested past the limit of 8", jit_graph_status, nested_loops(9, false));
}

START_TEST(branches_are_built_from_graphs) {
    jit_graph *graph = new_graph(NULL);
    jit_id p = jit_graph_input(graph, "p", JIT_BOOL, 0, NULL), x = jit_graph_input(graph, "x", JIT_F32, 1, INTS(1));
    jit_graph_output(graph, "y", jit_graph_if(graph, p, nested_loops(0, false), nested_loops(2, false), &x, 1));
    jit_program *program = compiled(graph, NULL);
    float y;
    for (int holds = 0; holds < 2; holds++) {
        MUST(run_on, program, TENSORS(BOOL(holds), F32(FLOATS_OF(10), 1), F32(&y, 1)));
        ck_assert(y == (holds ? 11 : 14));
    }
    jit_listing *listing = NULL;
    MUST(jit_listing_from_program, program, NULL, 0, &listing);
    ck_assert_str_eq(listing->operators[2]->op, "if");
    ck_assert_uint_eq(listing->operators[2]->body_count, 2);
    jit_listing_destroy(listing);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_condition_on_data_is_taken_at_run_time);
    tcase_add_test(tests, a_condition_on_shapes_is_a_guard);
    tcase_add_loop_test(tests, carried_values_are_those_of_the_turn_before, 0, 3 * COUNT_OF(turns));
    tcase_add_loop_test(tests, a_box_is_overwritten_only_where_each_element_is_read_as_it_is_replaced, 0,
                        COUNT_OF(boxes));
    tcase_add_test(tests, a_count_makes_no_new_plan_and_state_stays_in_place);
    tcase_add_test(tests, elementwise_work_on_a_carried_value_needs_no_second_buffer);
    tcase_add_test(tests, a_host_op_runs_in_each_turn_on_row_major_tensors);
    tcase_add_test(tests, results_are_stacked_for_any_length);
    tcase_add_test(tests, what_does_not_change_leaves_the_loop);
    tcase_add_test(tests, a_loop_that_never_ends_can_be_cancelled);
    tcase_add_test(tests, types_that_disagree_are_refused);
    tcase_add_test(tests, loops_nest_up_to_a_limit_and_run_in_parts);
    tcase_add_test(tests, branches_are_built_from_graphs);
}
