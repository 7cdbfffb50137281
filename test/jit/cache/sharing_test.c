// What shares a kernel, and graphs too large for one.
#include "jit/api/builder.h"
#include "test/support/api.h"

START_TEST(a_copy_of_an_executor_onto_other_inputs_compiles_nothing) {
    jit_program *original = program_of("def f(x: f32[40], y: f32[40]):\n  return x * y + 1.0", "");
    jit_graph *fused = parsed(NULL, dump_of(original, "fused")), *graph = new_graph(NULL);
    const Node *executor = node_input(fused->graph->results.items[0], 0)->producer;
    ck_assert(node_is(executor, OP_EXECUTOR));
    Value *inputs[2];
    for (int i = 0; i < 2; i++) inputs[i] = graph_parameter(graph->graph, i ? "b" : "a", &FIXED_TYPE(JIT_F32, 70));
    Node *copy = graph_add_copy(graph->graph, executor, inputs);
    ck_assert_ptr_eq(copy->body, executor->body);
    graph_result(graph->graph, "c", copy->outputs);

    jit_program *program = compiled(graph, NULL);
    float *x = ramp(71), y[70];
    MUST(run_on, program, TENSORS(F32(x, 70), F32(x + 1, 70), F32(y, 70)));
    ASSERT_EACH(i, 70, y[i] == (float)(i * (i + 1) + 1));
    ck_assert_int_eq(jit_program_counter(program, "kernels_compiled"), 0);
    ck_assert_int_eq(jit_engine_counter(NULL, "kernels_compiled"), 1);
}

START_TEST(equal_subgraphs_share_one_kernel) {
    jit_program *program = program_of("def f(a: f32[50], b: f32[60]):\n  return a * a + a, b * b + b", "");
    ck_assert_int_eq(jit_program_counter(program, "launches"), 2);
    ck_assert_int_eq(jit_program_counter(program, "kernels"), 1);
    ck_assert_int_eq(jit_program_counter(program, "kernels_compiled"), 1);
    float *x = ramp(60), y[60], z[60];
    MUST(run_on, program, TENSORS(F32(x, 50), F32(x, 60), F32(y, 50), F32(z, 60)));
    ASSERT_EACH(i, 60, z[i] == (float)(i * i + i) && (i >= 50 || y[i] == z[i]));
}

enum { N = 21 };

static jit_id new_input(jit_graph *graph) { return jit_graph_input(graph, "x", JIT_F32, 1, INTS(N)); }

START_TEST(a_sum_of_300_inputs) {
    enum { INPUTS = 300 };
    jit_graph *graph = new_graph(NULL);
    jit_id sum = new_input(graph);
    for (int i = 1; i < INPUTS; i++) sum = jit_add(graph, sum, new_input(graph));
    jit_graph_output(graph, "y", sum);
    jit_tensor inputs[INPUTS];
    float *x = ramp(INPUTS + N), y[N];
    const int64_t *shape = INTS(N);
    for (int i = 0; i < INPUTS; i++) inputs[i] = (jit_tensor){x + i, shape, NULL, 1, JIT_F32};
    MUST(jit_program_run, compiled(graph, NULL), inputs, INPUTS, &F32(y, N), 1);
    ASSERT_EACH(i, N, 2 * y[i] == (float)(INPUTS * (2 * i + INPUTS - 1)));
}

// (x + 3) + (x - 1) is 2 (x + 1), so each diamond adds 1.
START_TEST(sixty_four_stacked_diamonds) {
    jit_graph *g = new_graph(NULL);
    jit_id x = new_input(g);
    for (int i = 0; i < 64; i++) {
        jit_id left = jit_add(g, x, jit_graph_scalar(g, JIT_F32, 3));
        jit_id right = jit_subtract(g, x, jit_graph_scalar(g, JIT_F32, 1));
        x = jit_multiply(g, jit_add(g, left, right), jit_graph_scalar(g, JIT_F32, 0.5));
    }
    jit_graph_output(g, "y", x);
    float y[N];
    MUST(run_on, compiled(g, NULL), TENSORS(F32(ramp(N), N), F32(y, N)));
    ASSERT_EACH(i, N, y[i] == (float)(i + 64));
}

START_TEST(a_chain_of_10000_ops) {
    jit_graph *graph = new_graph(NULL);
    jit_id x = new_input(graph), chain = x;
    for (int i = 0; i < 10000; i++) chain = jit_add(graph, chain, x);
    jit_graph_output(graph, "y", chain);
    float y[N];
    MUST(run_on, compiled(graph, NULL), TENSORS(F32(ramp(N), N), F32(y, N)));
    ASSERT_EACH(i, N, y[i] == (float)(10001 * i));
}

START_TEST(plans_share_what_is_computed_from_constants) {
    enum { WIDTH = 5000 };
    jit_graph *graph = new_graph(NULL);
    jit_id weight = jit_graph_constant(graph, &F32(ramp(WIDTH), WIDTH));
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 2, INTS(JIT_DYNAMIC, WIDTH));
    jit_graph_output(graph, "y", jit_add(graph, x, jit_add(graph, weight, weight)));
    jit_program *program = compiled(graph, NULL);
    for (int64_t rows = 2; rows < 5; rows++) {
        float *y = ramp(rows * WIDTH);
        MUST(run_on, program, TENSORS(F32(y, rows, WIDTH), F32(y, rows, WIDTH)));
        ASSERT_EACH(i, rows * WIDTH, y[i] == (float)(i + i % WIDTH * 2));
        ck_assert_int_eq(jit_program_counter(program, "precomputed_bytes"), sizeof(float[WIDTH]));
    }
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_copy_of_an_executor_onto_other_inputs_compiles_nothing);
    tcase_add_test(tests, equal_subgraphs_share_one_kernel);
    tcase_add_test(tests, a_sum_of_300_inputs);
    tcase_add_test(tests, sixty_four_stacked_diamonds);
    tcase_add_test(tests, a_chain_of_10000_ops);
    tcase_add_test(tests, plans_share_what_is_computed_from_constants);
}
