// jit_graph_gradient, compiled. The rules themselves are tested in test/lib/gradient_test.c.
#include "test/support/api.h"

static jit_id apply(jit_graph *graph, const char *op, jit_id x, jit_id y) {
    return jit_graph_apply(graph, op, (jit_id[]){x, y}, y ? 2 : 1, NULL, 0);
}

static jit_id vector(jit_graph *graph, const char *name, jit_dtype dtype) {
    return jit_graph_input(graph, name, dtype, 1, INTS(JIT_DYNAMIC));
}

// y = sum(h h) with h = a b. As a variable, h no longer depends on a.
START_TEST(any_value_may_be_a_variable) {
    jit_graph *graph = new_graph(NULL);
    jit_id a = vector(graph, "a", JIT_F32), b = vector(graph, "b", JIT_F32), h = apply(graph, "multiply", a, b);
    jit_id y = apply(graph, "sum", apply(graph, "square", h, JIT_NONE), JIT_NONE);
    jit_id first = jit_graph_gradient(graph, y, (jit_id[]){h, a}, 2);
    ck_assert_uint_eq(jit_graph_result_count(graph, first), 3);
    jit_graph_output(graph, "of_h", first);
    jit_graph_output(graph, "of_a", jit_graph_result(graph, first, 1));
    jit_graph_output(graph, "y", jit_graph_result(graph, first, 2));
    jit_graph_output(graph, "of_b", jit_graph_gradient(graph, y, &b, 1));
    float of_h[3], of_a[3], total, of_b;
    MUST(run_on, compiled(graph, NULL),
         TENSORS(F32(FLOATS_OF(1, 2, 3), 3), F32(FLOATS_OF(2), 1), F32(of_h, 3), F32(of_a, 3),
                 (jit_tensor){.data = &total, .dtype = JIT_F32}, F32(&of_b, 1)));
    ASSERT_FLOATS(of_h, 4, 8, 12);
    ASSERT_FLOATS(of_a, 0, 0, 0);
    ASSERT_FLOATS(&total, 56);
    ASSERT_FLOATS(&of_b, 56);
}

START_TEST(the_text_of_a_gradient_parses_back) {
    jit_program *program = program_of("def cubes(a, b): return sum(a * a * a * b)\n"
                                      "def f(a: f32[2], b: f32[2]): return gradient(cubes, a, b, variables=2)",
                                      "");
    float of_a[2], of_b[2], y;
    jit_tensor tensors[] = {
        F32(FLOATS_OF(1, 2), 2), F32(FLOATS_OF(3, 4), 2), F32(of_a, 2), F32(of_b, 2), {.data = &y, .dtype = JIT_F32}};
    MUST(run_on, program_of(dump_of(program, "graph"), ""), tensors);
    ASSERT_FLOATS(of_a, 9, 48);
    ASSERT_FLOATS(of_b, 1, 8);
}

START_TEST(misuse_names_the_cause) {
    static const char *const causes[] = {"only a float of rank 0 has one, but the result is f32[?]",
                                         "variable 2 must be a float, not i32[?]", "variable 2 is given twice",
                                         "variables, not 0", "operand 1 is JIT_NONE"};
    jit_graph *graph = new_graph(NULL);
    jit_id x = vector(graph, "x", JIT_F32), n = vector(graph, "n", JIT_I32), y = apply(graph, "sum", x, JIT_NONE);
    jit_id others[] = {y, n, x, y, JIT_NONE};
    ck_assert(jit_graph_gradient(graph, _i ? y : x, (jit_id[]){x, others[_i]}, _i == 3 ? 0 : 2) == JIT_NONE);
    jit_error error;
    ck_assert_int_ne(jit_graph_status(graph, &error), JIT_OK);
    ASSERT_CONTAINS(error.message, causes[_i]);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, any_value_may_be_a_variable);
    tcase_add_test(tests, the_text_of_a_gradient_parses_back);
    tcase_add_loop_test(tests, misuse_names_the_cause, 0, 5);
}
