// The tolerance of `jitfuse check` ends where the documented one does.
#include "lib/reference/interpreter.h"
#include "test/support/api.h"
#include "tools/model.h"
#include "tools/tolerance.h"

#include <math.h>

enum { COUNT = 4 };

static const struct {
    const char *result;
    float x[COUNT];
    int allowed_steps, refused_steps; // from the reference's first element to a neighbouring float
} cases[] = {
    {"x + x", {1, 2, 3, 4}, 0, 1},
    {"sqrt(x)", {2, 2, 3, 4}, 0, 1},
    {"max(x)", {1, 2, 3, 4}, 0, 1},
    {"exp(x)", {1, 2, 3, 4}, 2, 3},
    {"tanh(x)", {1, 2, 3, 4}, 4, 5},
    {"silu(x)", {1, 2, 3, 4}, 6, 7},
    {"silu(x)", {-100, 2, 3, 4}, 6 * 64, 6 * 64 + 1}, // subnormal, where the unit is the ULP of 100 FLT_MIN
    {"sum(x)", {1, 2, 3, 4}, 200, 2000},
    {"x @ x", {1, 2, 3, 4}, 200, 2000},
};

static Tensor stepped(const Tensor *tensor, int steps) {
    Tensor copy = tensor_copy(test_arena, tensor);
    float *first = copy.data;
    while (steps--) *first = nextafterf(*first, copysignf(INFINITY, *first));
    return copy;
}

static const Graph *graph_returning(const char *result) {
    return parsed(NULL, arena_printf(test_arena, "def f(x: f32[4]): return %s", result))->graph;
}

static Tensor reference_result(const Graph *graph, const Tensor *x) {
    Tensor result;
    MUST(reference_run, test_arena, graph, x, &result, NULL);
    return result;
}

START_TEST(an_op_may_be_off_by_its_bound_and_no_more) {
    const Graph *graph = graph_returning(cases[_i].result);
    const Tensor x = {FIXED_TYPE(JIT_F32, COUNT), (void *)cases[_i].x, NULL}, inputs[] = {x, x};
    const Node *node = node_input(graph->results.items[0], 0)->producer;
    Tensor expected = reference_result(graph, &x);
    Tensor near = stepped(&expected, cases[_i].allowed_steps), far = stepped(&expected, cases[_i].refused_steps);
    ck_assert_pstr_eq(op_difference(test_arena, node, inputs, 0, &near, &expected), NULL);
    ck_assert_ptr_nonnull(op_difference(test_arena, node, inputs, 0, &far, &expected));
}

// The sum is 10. Its last bit decides the first element of the floor, and none of the others.
START_TEST(only_the_elements_that_a_rounding_decides_may_differ_once_fused) {
    const Graph *graph = graph_returning("floor(sum(x) + f32([0.0, 0.5, 0.5, 0.5]))");
    const Tensor x = {FIXED_TYPE(JIT_F32, COUNT), FLOATS_OF(1, 2, 3, 4), NULL};
    Tensor unfused = reference_result(graph, &x), fused = unfused;
    fused.data = FLOATS_OF(9, 10, 10, 10);
    ck_assert_pstr_eq(fusion_difference(test_arena, graph, &x, 0, &fused, &unfused), NULL);
    fused.data = FLOATS_OF(9, 9, 10, 10);
    ck_assert_pstr_eq(fusion_difference(test_arena, graph, &x, 0, &fused, &unfused), "at [1]: 9.0, expected 10.0");
}

START_TEST(without_a_sum_fusion_changes_no_bit) {
    const Graph *graph = graph_returning("clip(exp(x), 0.0, 9.0)");
    const Tensor x = {FIXED_TYPE(JIT_F32, COUNT), FLOATS_OF(1, 2, 3, 4), NULL};
    Tensor unfused = reference_result(graph, &x), fused = stepped(&unfused, 1);
    ck_assert_ptr_nonnull(fusion_difference(test_arena, graph, &x, 0, &fused, &unfused));
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, an_op_may_be_off_by_its_bound_and_no_more, 0, COUNT_OF(cases));
    tcase_add_test(tests, only_the_elements_that_a_rounding_decides_may_differ_once_fused);
    tcase_add_test(tests, without_a_sum_fusion_changes_no_bit);
}
