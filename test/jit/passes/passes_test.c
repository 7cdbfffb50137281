// Decomposition, folding, simplification, CSE and DCE: what each must change, and what it must leave alone.
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"
#include "lib/base/map.h"
#include "lib/reference/interpreter.h"
#include "test/support/agreement.h"
#include "test/support/graph_text.h"
#include "test/support/random.h"
#include "test/support/test.h"

#include <math.h>

typedef struct {
    const char *expression, *operators; // what is left of it
} Case;

static Graph *graph_of(const char *expression) {
    return graph_from("def f(x: f32[4, 6], y: f32[4, 6], u: f32[1, 6, 1], e: f32[0, 6], h: f16[64], i: i16[64],"
                      " b: bool[4, 6], d: f32[N, 6]):\n  return %s",
                      expression);
}

static Graph *after(const char *pipeline, const Graph *source, PassContext context) {
    Graph *graph = graph_copy(test_arena, source);
    context.verifies = true;
    jit_error error;
    ASSERT_OK(run_pipeline(pipeline, graph, &context, &error), error);
    return graph;
}

static void assert_same_results(const Graph *graph, const Graph *original, Tolerance tolerance) {
    Random random = {0};
    Tensor *inputs = NEW(test_arena, Tensor, graph->parameters.count), actual, expected;
    jit_error error;
    for (int round = 0; round < 50; round++) {
        for (int i = 0; i < graph->parameters.count; i++) {
            Type type = graph->parameters.items[i]->outputs->type;
            if (!type_is_static(&type)) type.dim[0] = dim_of(4);
            inputs[i] = random_tensor(test_arena, &random, &type, ANY_VALUES);
        }
        ASSERT_OK(reference_run(test_arena, graph, inputs, &actual, NULL, &error), error);
        ASSERT_OK(reference_run(test_arena, original, inputs, &expected, NULL, &error), error);
        const char *problem = disagreement(test_arena, &actual, &expected, tolerance, NULL);
        ck_assert_msg(!problem, "%s: %s", operators_of(original), problem);
    }
}

static void check(const char *pipeline, Case expected, Tolerance tolerance) {
    const Graph *original = graph_of(expected.expression), *graph = after(pipeline, original, (PassContext){0});
    ck_assert_msg(!strcmp(operators_of(graph), expected.operators), "%s became \"%s\", not \"%s\"", expected.expression,
                  operators_of(graph), expected.operators);
    if (!count_nodes(original, OP_HOST)) assert_same_results(graph, original, tolerance);
}

// Each of two matrices, twice.
#define REPEATED "reshape(broadcast_to(reshape(x, shape=[2, 1, 2, 6]), shape=[2, 2, 2, 6]), shape=[4, 1, 2, 6])"

static const Case simplified[] = {
    {"identity(x)", ""},
    {"astype(x, f32)", ""},
    {"astype(astype(h, f32), f16)", ""},
    {"astype(astype(i, i64), f16)", "astype"},
    {"astype(astype(b, u8), f32)", "astype"},
    {"astype(astype(x, f16), f32)", "astype astype"},
    {"astype(astype(i, u32), i64)", "astype astype"},
    {"astype(astype(i, f32), i8)", "astype astype"},
    {"-(-d)", ""},
    {"logical_not(logical_not(b))", ""},
    {"1.0 * d", ""},
    {"x * broadcast_to(astype(1.0, f32), shape=[2, 4, 6])", "broadcast_to"},
    {"x * 0.0", "multiply"},
    {"x + -0.0", ""},
    {"x + 0.0", "add"},
    {"x - 0.0", ""},
    {"x - -0.0", "subtract"},
    {"0.0 - x", "subtract"},
    {"i + 0", ""},
    {"x - x", "subtract"},
    {"x / -8.0", "multiply"},
    {"x / 1.7014118346046923e38", "multiply"},
    {"h / 32768.0", "multiply"},
    {"h / 0.00000095367431640625", "divide"},
    {"x / 3.0", "divide"},
    {"x / 0.0", "divide"},
    {"x / inf", "divide"},
    {"2.0 / x", "divide"},
    {"where(True, exp(x), sin(y))", "exp"},
    {"where(False, exp(x), sin(y))", "sin"},
    {"where(b, x, x)", ""},
    {"where(b, x, y)", "where"},
    {"exp(e)", ""},
    {"max(e, axis=0)", "broadcast_to"},
    {"contract(e, e, axis=0)", "broadcast_to"},
    {"permute_dims(broadcast_to(astype(3.0, f32), shape=[2, 5]))", "broadcast_to"},
    {"reshape(reshape(x, shape=[24]), shape=[2, 12])", "reshape"},
    {"reshape(reshape(x, shape=[24]), shape=[4, 6])", ""},
    {"reshape(reshape(d, shape=[-1]), shape=[-1, 3])", "reshape reshape"},
    {"broadcast_to(x, shape=[4, 6])", ""},
    {"broadcast_to(broadcast_to(u, shape=[2, 6, 1]), shape=[2, 6, 3])", "broadcast_to"},
    {"exp(broadcast_to(x, shape=[3, 4, 6])) + y", "exp add broadcast_to"},
    {"permute_dims(permute_dims(x))", ""},
    {"permute_dims(reshape(permute_dims(permute_dims(reshape(x, shape=[3, 8]))), shape=[4, 6]))", "permute_dims"},
    {"permute_dims(permute_dims(reshape(x, shape=[2, 3, 4]), axes=[1, 2, 0]), axes=[0, 2, 1])", "reshape permute_dims"},
    {"permute_dims(u, axes=[1, 0, 2])", "reshape"},
    {"reshape(permute_dims(x), shape=[4, 6])", "permute_dims reshape"},
    {"permute_dims(broadcast_to(x, shape=[3, 4, 6]), axes=[2, 0, 1])", "reshape permute_dims broadcast_to"},
    {"permute_dims(broadcast_to(x, shape=[3, 4, 6]), axes=[1, 0, 2])", "reshape broadcast_to"},
    {"permute_dims(reshape(permute_dims(reshape(x, shape=[2, 3, 4])), shape=[12, 2]))", "reshape permute_dims reshape"},
    {"permute_dims(reshape(permute_dims(x), shape=[3, 8]))", "permute_dims reshape permute_dims"},
    {"contract(reshape(y, shape=[4, 6, 1]), permute_dims(x) * 3.0, axis=1)", "reshape multiply permute_dims contract"},
    {"contract(permute_dims(x) * 3.0, reshape(y, shape=[6, 4]))", "permute_dims multiply reshape contract"},
    {REPEATED " * 3.0", "reshape multiply broadcast_to reshape"},
    {REPEATED " * x[:2]", "reshape broadcast_to reshape slice multiply"},
    {"contract(reshape(y, shape=[4, 3, 2, 1]), " REPEATED ", axis=-2)", "reshape reshape contract reshape"},
    {"contract(reshape(y, shape=[12, 2, 1]), " REPEATED ", axis=-2)", "reshape reshape broadcast_to reshape contract"},
    {"x[1:, ::2][::-1, 1:]", "slice"},
    {"x[::-1][::-1]", ""},
    {"x[::-1]", "slice"},
    {"x[0:4]", ""},
    {"scatter_nd(x, [-1], y[0])", "slice squeeze reshape update_slice"},
    {"scatter_nd(x, [1], y[0], reduction=\"add\")", "slice squeeze scatter_nd"},
    {"concat([x])", ""},
    {"concat([e, x, e, y])", "concat"},
    {"concat([e, x])", ""},
    {"max(u, axis=[0, 2])", "reshape"},
    {"sum(u, axis=0, keepdims=True)", "add"},
    {"cumulative_sum(u, axis=2)", "add"},
    {"max(u, axis=1)", "max"},
};

START_TEST(simplifies) { check("fold,fixpoint(simplify,dce)", simplified[_i], BIT_FOR_BIT); }

static void note_fired(void *fired, const char *rule, const Node *node, const char *refusal) {
    if (!refusal) *map_slot(test_arena, fired, rule, strlen(rule)) = (void *)node;
}

START_TEST(the_cases_fire_every_rule) {
    Map fired = {0};
    for (int i = 0; i < COUNT_OF(simplified); i++)
        after("fold,simplify", graph_of(simplified[i].expression),
              (PassContext){.trace = note_fired, .observer = &fired});
    const RuleSet sets[] = {view_rules, algebra_rules};
    for (int i = 0; i < COUNT_OF(sets); i++)
        for (const Rule *rule = sets[i].rules; rule < sets[i].rules + sets[i].count; rule++)
            ck_assert_msg(map_get(&fired, rule->name, strlen(rule->name)), "%s never fired", rule->name);
}

static const Case powers[] = {
    {"x ** 0.0", "broadcast_to"},
    {"x ** 1.0", ""},
    {"x ** 2.0", "multiply"},
    {"x ** 3.0", "multiply multiply"},
    {"x ** 4.0", "multiply multiply"},
    {"x ** -1.0", "reciprocal"},
    {"x ** -2.0", "reciprocal multiply"},
    {"x ** 0.5", "equal sqrt abs where"},
    {"x ** -0.5", "equal sqrt abs where reciprocal"},
    {"h ** 3.0", "astype multiply multiply astype"},
    {"i ** 3", "multiply multiply"},
    {"i ** -1", "pow"},
    {"x ** 5.0", "pow"},
    {"x ** 1.5", "pow"},
    {"2.0 ** x", "pow"},
};

START_TEST(expands_small_powers) { check("decompose,dce", powers[_i], (Tolerance){.ulps = 3}); }

START_TEST(powers_keep_zeros_and_infinities_exactly) {
    static const double special[] = {0, -0.0, INFINITY, -INFINITY, NAN, 1, -1};
    static const double exponents[] = {0, 1, 2, 3, 4, -1, -2, 0.5, -0.5};
    Tensor x = tensor_create(test_arena, &FIXED_TYPE(JIT_F64, COUNT_OF(special))), actual;
    Tensor expected = tensor_create(test_arena, &x.type);
    for (int i = 0; i < COUNT_OF(exponents); i++) {
        for (int j = 0; j < COUNT_OF(special); j++) {
            tensor_set(&x, j, (Scalar){.f = special[j]});
            tensor_set(&expected, j, (Scalar){.f = pow(special[j], exponents[i])});
        }
        Graph *graph =
            after("decompose", graph_from("def f(x: f64[7]):\n  return x ** %f", exponents[i]), (PassContext){0});
        ck_assert_int_eq(count_nodes(graph, OP_POW), 0);
        ck_assert_int_eq(reference_run(test_arena, graph, &x, &actual, NULL, NULL), JIT_OK);
        ck_assert_pstr_eq(disagreement(test_arena, &actual, &expected, BIT_FOR_BIT, NULL), NULL);
    }
}

START_TEST(decomposition_keeps_origins_and_names) {
    Graph *graph =
        after("decompose", graph_from("def f(x: f16[4, 6]):\n  p = softmax(x, axis=-1)\n  return p"), (PassContext){0});
    const Value *result = node_input(graph->results.items[0], 0);
    ck_assert_str_eq(result->name, "p");
    ck_assert_str_eq(result->producer->origin->op, "softmax");
    ck_assert_int_eq(count_nodes(graph, OP_EXP), 1);
    EACH_NODE (node, graph) {
        ck_assert_int_ne(node->op->fuses_as, COMPOSITE);
        if (node->op->fuses_as != STRUCTURAL) ck_assert_ptr_eq(node->origin, result->producer->origin);
    }
}

START_TEST(decomposition_inlines_nested_executors_and_waits_for_shapes) {
    Graph *graph = graph_from("def g(p):\n  return p ** 2.0\ndef h(p):\n  return exp(executor(g, p))\n"
                              "def f(x: f32[4], d: f32[N]):\n  return executor(h, x), softmax(d, axis=0)");
    ck_assert_str_eq(operators_of(after("decompose,dce", graph, (PassContext){0})), "multiply exp softmax");
}

#define SIX "f32([1.0, 2.0, 3.0, 4.0, 5.0, 6.0])"

static const Case cleaned[] = {
    {"x * sqrt(astype(2.0, f32))", "multiply"},
    {"d * exp(" SIX " + 1.0)", "multiply"},
    {"x * exp(" SIX "[::-1])", "multiply"},
    {"x * " SIX "[::-1]", "slice multiply"},
    {"x * " SIX "[2:3]", "multiply"},
    {"x * exp(broadcast_to(" SIX ", shape=[4, 6]))", "broadcast_to exp multiply"},
    {"iota(shape=[3]) + 1", "iota add"},
    {"exp(x * 2.0) + exp(x * 2.0)", "multiply exp add"},
    {"(x + 0.0) * (x + -0.0)", "add add multiply"},
    {"max(x, axis=[0], keepdims=True) + max(x, axis=[1], keepdims=True)", "max max add"},
    {"max(d, axis=[1]) + max(d, axis=[1])", "max add"},
    {"(x - y) * (y - x)", "subtract subtract multiply"},
    {"on_host(x) + on_host(x)", "on_host on_host add"},
    {"x * on_host(" SIX ")", "on_host multiply"},
    {"[on_host(sin(x)), cos(x), y][2]", "sin on_host"},
};

START_TEST(folds_merges_and_removes) { check(SHAPE_FREE_PIPELINE, cleaned[_i], BIT_FOR_BIT); }

START_TEST(large_constants_are_not_folded_or_compared) {
    Graph *graph = graph_create(test_arena, "f");
    Tensor weights = tensor_create(test_arena, &FIXED_TYPE(JIT_F32, 2000)),
           twin = tensor_create(test_arena, &weights.type);
    memset(weights.data, 0, weights.blob->size);
    memset(twin.data, 0, twin.blob->size);
    const Tensor *operands[] = {&weights, &weights, &twin};
    for (int i = 0; i < COUNT_OF(operands); i++)
        graph_result(graph, "y", APPLY(graph, OP_EXP, graph_constant(graph, operands[i])));
    ck_assert_str_eq(operators_of(after(SHAPE_FREE_PIPELINE, graph, (PassContext){0})), "exp exp");
}

START_TEST(a_bad_constant_index_is_left_for_the_run_to_report) {
    Graph *graph = graph_of("gather(" SIX ", [6], axes=[0])");
    ck_assert_str_eq(operators_of(after("fold", graph, (PassContext){0})), "gather");
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, simplifies, 0, COUNT_OF(simplified));
    tcase_add_loop_test(tests, expands_small_powers, 0, COUNT_OF(powers));
    tcase_add_loop_test(tests, folds_merges_and_removes, 0, COUNT_OF(cleaned));
    tcase_add_test(tests, the_cases_fire_every_rule);
    tcase_add_test(tests, powers_keep_zeros_and_infinities_exactly);
    tcase_add_test(tests, decomposition_keeps_origins_and_names);
    tcase_add_test(tests, decomposition_inlines_nested_executors_and_waits_for_shapes);
    tcase_add_test(tests, large_constants_are_not_folded_or_compared);
    tcase_add_test(tests, a_bad_constant_index_is_left_for_the_run_to_report);
}
