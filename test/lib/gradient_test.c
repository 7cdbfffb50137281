// Gradients against central differences in f64, both by the reference interpreter.
#include "lib/graph/composites/formula.h"
#include "lib/graph/gradients/gradient.h"
#include "lib/reference/interpreter.h"
#include "lib/reference/specialize.h"
#include "test/support/graph_text.h"
#include "test/support/random.h"
#include "test/support/test.h"

#include <math.h>

// Each is the parameters of a function, and what it returns. All of the parameters are variables.
static const char *const cases[][2] = {
    {"a: f64[3, 1], b: f64[4], c: f64[()]", "a * b + c / b - a"},
    {"a: f64[3, 4], b: f64[4]", "where(a > 1.0, a * a, b)"},
    {"a: f64[5]", "a**2.0 + a**-0.5 + a**0.0 + (-a)**3.0"},
    {"a: f64[5]", "astype(a, f64) + astype(astype(a, i32), f64) * a"},
    {"a: f64[2, 3, 4]", "reshape(permute_dims(a, [1, 2, 0]), [4, 6])"},
    {"a: f64[3, 1]", "broadcast_to(a, [2, 3, 4])"},
    {"a: f64[7, 6]", "a[1:5, 2:], a[::-1, ::2], a[5:0:-3, 4], a[2:2], a[3:], a[:4], a[6]"},
    {"a: f64[2, 3], b: f64[2, 0], c: f64[2, 2]", "concat([a, b, c, a], axis=1)"},
    {"a: f64[9, 8]", "window(a, [3, 2], strides=[2, 3]), window(a, 3, axes=0, dilations=2, strides=3), window(a, 8)"},
    {"a: f64[30, 2]", "window(a, 11, axes=0), window(a, 19, axes=0, strides=2), window(a, [2, 4], axes=[1, 0])"},
    {"a: f64[2, 3, 4]", "sum(a), sum(a, [0, 2]), max(a, 1), min(a, -1, keepdims=True), prod(a, 2)"},
    {"a: f64[3, 3]", "prod(a * f64([[1, 1, 1], [0, 1, 1], [0, 0, 1]]), 1), prod(a - stop_gradient(a) * 0.0)"},
    {"a: f64[3, 4]", "cumulative_sum(a, 0), cumulative_max(a), cumulative_min(a, 0), cumulative_logsumexp(a * 9.0), "
                     "cumulative_prod(a * f64([1, 0, 1, 0]))"},
    {"a: f64[2, 1, 4], b: f64[3, 4], c: f64[2, 3, 1]", "contract(a, b, 2), contract(a, c, [0, 2], keepdims=True)"},
    {"a: f64[2, 3, 4], b: f64[4, 2], c: f64[4]", "a @ b, a @ c, c @ b, c @ c, einsum('ijk,kl,k->li', a, b, c)"},
    {"h: f64[2, 5], w: f64[5, 5]", "sin(sin(h @ w) @ w) @ w, sin(sin(h[0] @ w) @ w), w @ sin(w @ h[1])"},
    {"a: f64[4, 3]", "take(a, [[2, 0], [2, -1]]), take(a, 1, axis=1), gather_nd(a, [[1, 2], [1, 2], [0, -1]])"},
    {"a: f64[1, 3]", "take_along_axis(a, [[2, 2], [0, 2]]), gather_elements(a, [[1, 1]], axis=1)"},
    {"a: f64[2, 3]", "gather(a, [[1, 1, 0]], axes=0), gather(a, [[1], [1]], [[2, 0]], axes=[0, 1])"},
    {"a: f64[4, 2], u: f64[3, 2]", "scatter_nd(a, [[1], [3], [-3]], u), scatter_nd(a, [[1], [3], [1]], u, 'add')"},
    {"a: f64[4, 2], u: f64[3, 2]",
     "scatter_nd(a, [[1], [3], [1]], u, 'mul'), scatter_nd(a, [[1], [3], [1]], u, 'max')"},
    {"a: f64[4, 5], u: f64[4, 2]",
     "dynamic_slice(a, 1, 2, sizes=[2, 2]), update_slice(a, u, -3, axes=1, from_end=True)"},
    {"a: f64[3, 4]",
     "softmax(a, 0), safe_softmax(a), log_softmax(a), logsumexp(a, 1), normalize(a), vector_norm(a, ord=3)"},
    {"a: f64[3, 4]", "mean(a, 0), var(a, 1), std(a, correction=1), tril(a), flip(a), roll(a, 5), tile(a, [2, 1])"},
    {"a: f64[3, 4]",
     "pad(a, pads=[1, 2, -1, 3], mode='reflect'), repeat(a, 2, 1), stack([a, a]), split(a, 2, axis=1)[1]"},
    {"a: f64[3, 4]", "sort(a), top_k(a, 2, axis=0)[0], a[argmax(a[:, 0])]"},
    {"a: f64[2, 4, 3], w: f64[3], c: f64[4]",
     "layer_norm(a, w, w), rms_norm(a, w), group_norm(a, c, c, 2), instance_norm(a, c), batch_norm(a, c, c, c, c)"},
    {"x: f64[2, 4, 5, 4], w: f64[2, 4, 3, 2], b: f64[2]", "conv(x, w, b, pads=[1, 0, 2, 1]), conv(x, w, pads=3)"},
    {"x: f64[2, 4, 8], w: f64[6, 2, 2]",
     "conv(x, w, groups=2, dilations=2), conv(x, w, groups=2, strides=3, auto_pad='same_lower'), "
     "conv(x, w, groups=2, strides=4, pads=1, dilations=2), conv(x, w, groups=2, pads=1, padding_mode='reflect')"},
    {"x: f64[1, 4, 3, 2], w: f64[4, 3, 2, 3], b: f64[6]",
     "conv_transpose(x, w, b, groups=2, strides=2, pads=1, output_padding=1), conv_transpose(x, w, dilations=2)"},
    {"x: f64[2, 4, 7], g: f64[2, 2, 2]", "conv_weight_gradient(x, g, 3, strides=2, groups=2)"},
    {"x: f64[1, 2, 6, 5]",
     "max_pool(x, 3, strides=2, pads=1), average_pool(x, 2, strides=2, ceil_mode=True), lp_pool(x, 2), "
     "local_response_norm(x, 2), resize(x, [4, 7], axes=[2, 3], mode='linear')"},
    {"a: f64[3, 4], u: f64[2, 4]", "scatter_elements(a, [[2], [2]], u, reduction='add'), scatter_elements(a, [[0], "
                                   "[0]], u), update_cache(a, a[:, :2], [0, 2, 1], axis=1)"},
    {"a: f64[2, 6, 2]",
     "dft(a), dft(a[..., :1], length=8, onesided=True), dft(a, inverse=True), pad(a, a[0, 0, 0], pads=[1, 2], axes=1)"},
    {"x: f64[1, 2, 4, 3], at: f64[1, 2, 2, 2]",
     "grid_sample(x, at - 1.0), grid_sample(x, at * 2.0, mode='cubic', padding_mode='reflection'), "
     "space_to_depth(x[..., :2], "
     "2)"},
    {"x: f64[2, 3], w: f64[3, 3, 2]", "grouped_matmul(x, w, [[0, 2], [2, 2]]), x * random_normal(7, [2, 3], f64)"},
    {"q: f64[1, 3, 4], k: f64[1, 3, 2]",
     "linear_attention(q, k * 0.3, k, 0.0, -k[..., :1], k[..., 1:] * 0.5, q_num_heads=2, kv_num_heads=1)[0]"},
    {"q: f64[1, 4, 3, 2], k: f64[1, 2, 3, 2], c: f64[3, 1]",
     "attention(q, k, k * k, is_causal=True, softcap=2), rotary_embedding(q, c, sin(c))"},
    {"x: f64[3, 2, 2], w: f64[1, 8, 2], h: f64[1, 2, 2]", "lstm(x - 1.0, w - 1.0, w * 0.1, 0.0, h, h * 0.5)[0]"},
    {"x: f64[3, 2, 2], w: f64[2, 6, 2]", "gru(x - 1.0, w - 1.0, w * 0.1, 0.0, 0.5, direction='bidirectional')[1]"},
    {"a: f64[3], b: f64[3]", "if_(product, first, sum(a) > 0.0, a, b), if_(product, first, sum(a) < 0.0, a, b)"},
    {"a: f64[3], b: f64[3]", "executor(product, a, b), if_(product, first, size(a) == 3, a, b)"},
    {"h: f64[2], x: f64[4, 2], w: f64[2, 2]",
     "loop(step, 4, h, x, w, stacked=1)[1], loop(step, 0, h, x, w, stacked=1)[0]"},
    {"a: f64[3], b: f64[3]", "loop(swap, size(a), a, b, a * 0.0)[0], loop(nested, 2, a, b)"},
    {"a: f64[5]", "loop(smooth, 4, a)"},
    {"a: f64[3], b: f64[3]", "gradient(energy, a, b, variables=2)[1], gradient(energy, a, a)[0]"},
};

static const char bodies[] = "def product(a, b): return sin(a) * b\n"
                             "def first(a, b): return a\n"
                             "def step(i, h, x, w):\n"
                             "    h = tanh(h @ (w - 1.0) + take(x, i) - 1.0)\n"
                             "    return h, h * h\n"
                             "def swap(i, a, b, unused): return b * a, sin(a), sqrt(a - a)\n"
                             "def inner(i, a, b): return if_(product, first, i != 1, a, b)\n"
                             "def nested(i, a, b): return loop(inner, 3, a, b) + a\n"
                             "def smooth(i, a): return update_slice(a, sin(dynamic_slice(a, i, sizes=1)), i + 1)\n"
                             "def energy(a, b): return sum(loop(nested, 2, a, b) * b)\n";

static double evaluate(const Graph *graph, const Tensor *inputs) {
    Arena *scratch = arena_create(test_arena);
    Tensor y;
    jit_error error;
    ASSERT_OK(reference_run(scratch, graph, inputs, &y, NULL, &error), error);
    double value = tensor_get(&y, 0).f;
    arena_release(scratch);
    return value;
}

static Tensor uniform(Random *random, const Type *type, double low, double high) {
    Tensor tensor = tensor_create(test_arena, type);
    for (int64_t i = 0; i < type_elements(type); i++)
        tensor_set(&tensor, i, (Scalar){.f = low + (high - low) * ldexp((double)(random_bits(random) >> 11), -53)});
    return tensor;
}

// A graph with the parameters of `source`, and no result yet. `y` is a sum of sines of all that `source` returns, so
// that every element gets another seed, and one that varies.
static Graph *scalar_function(const Graph *source, ValueList *variables, Value **y) {
    Graph *graph = graph_create_like(test_arena, source);
    *variables = (ValueList){0};
    EACH (parameter, source->parameters)
        PUSH(test_arena, variables, graph_parameter(graph, NULL, &(*parameter)->outputs->type));
    Value **results = NEW(test_arena, Value *, source->results.count);
    graph_inline(graph, source, variables->items, results);
    *y = graph_number(graph, JIT_F64, 0);
    for (int i = 0; i < source->results.count; i++) {
        Value *ramp = APPLY_WITH(graph, OP_IOTA, NULL, 0, ATTRS(LATE_ATTR("shape", DO(SIZE, results[i]))));
        Value *flat = DO_WITH(RESHAPE, results[i], INT_ATTR("shape", -1));
        *y = plus(*y, DO(SUM, DO(SIN, plus(flat, as_dtype(ramp, JIT_F64)))));
    }
    return graph;
}

// Returns how many slopes it compared, which is none where the function is NaN.
static int compare(const char *what, const Graph *source, double low, double high, int order) {
    ValueList variables;
    Value *y;
    Graph *graph = scalar_function(source, &variables, &y);
    for (int i = 1; i < order; i++) y = DO(SUM, DO(SIN, first_output(graph_add_gradient(graph, y, variables))));
    graph_result(graph, NULL, y);
    const Graph *function = graph_copy(test_arena, graph);
    const Node *gradient = graph_add_gradient(graph, y, variables);
    ck_assert_msg(gradient, "%s: %s", what, graph->error.message);
    for (int i = 0; i <= variables.count; i++) graph_result(graph, NULL, &gradient->outputs[i]);

    Random random = {1};
    Tensor *inputs = NEW(test_arena, Tensor, variables.count), *outputs = NEW(test_arena, Tensor, variables.count + 2);
    for (int i = 0; i < variables.count; i++) inputs[i] = uniform(&random, &variables.items[i]->type, low, high);
    jit_error error;
    ck_assert_msg(!reference_run(test_arena, graph, inputs, outputs, NULL, &error), "%s: %s", what, error.message);
    if (isnan(tensor_get(outputs, 0).f)) return 0;
    ck_assert_double_eq_tol(tensor_get(&outputs[variables.count + 1], 0).f, tensor_get(outputs, 0).f, 1e-9);
    enum { MOST_COMPARED = 24 };
    int compared = 0;
    for (int i = 0; i < variables.count; i++) {
        ck_assert(type_equal(&outputs[1 + i].type, &inputs[i].type));
        int64_t count = type_elements(&inputs[i].type);
        for (int k = 0; k < min64(count, order == 1 ? MOST_COMPARED : 3); k++, compared++) {
            int64_t at = count > MOST_COMPARED ? random_below(&random, count) : k;
            const double x = tensor_get(&inputs[i], at).f, h = 1e-6;
            tensor_set(&inputs[i], at, (Scalar){.f = x + h});
            double above = evaluate(function, inputs);
            tensor_set(&inputs[i], at, (Scalar){.f = x - h});
            double expected = (above - evaluate(function, inputs)) / (2 * h), found = tensor_get(&outputs[1 + i], at).f;
            tensor_set(&inputs[i], at, (Scalar){.f = x});
            ck_assert_msg(fabs(found - expected) <= 1e-5 * (1 + fabs(expected)),
                          "%s: element %d of variable %d has %.9g, not %.9g", what, (int)at, i + 1, found, expected);
        }
    }
    return compared;
}

static const Graph *case_graph(int index) {
    return graph_from("%sdef f(%s): return %s", bodies, cases[index][0], cases[index][1]);
}

// An op that gives f64 for vectors of f64 and nothing else, applied to those. NULL for any other.
static const Graph *on_vectors(const Op *op) {
    if (!op_is_public(op) || op->arity < 1 || op->code == OP_STOP_GRADIENT) return NULL;
    Graph *graph = graph_create(test_arena, op->name);
    Value **operands = NEW(test_arena, Value *, op->arity);
    for (int i = 0; i < op->arity; i++) operands[i] = graph_parameter(graph, NULL, &FIXED_TYPE(JIT_F64, 6));
    Value *result = first_output(graph_add(graph, op, operands, op->arity, NULL, 0));
    return result && result->type.dtype == JIT_F64 && graph_result(graph, NULL, result) ? graph : NULL;
}

START_TEST(ops_on_vectors_agree_with_differences) {
    static const double ranges[][2] = {{-4, 4}, {-0.9, 0.9}, {1.1, 2}};
    for (const Op *op = ops; op < ops + OP_COUNT; op++) {
        const Graph *graph = on_vectors(op);
        if (!graph || op->no_gradient) continue;
        int compared = 0;
        for (int i = 0; i < COUNT_OF(ranges); i++) compared += compare(op->name, graph, ranges[i][0], ranges[i][1], 1);
        ck_assert_msg(compared, "%s is NaN in every range", op->name);
        compare(op->name, graph, 0.3, 0.9, 2);
    }
}

START_TEST(cases_agree_with_differences) {
    ck_assert_int_gt(compare(cases[_i][1], case_graph(_i), 0.5, 1.5, 1), 0);
    ck_assert_int_gt(compare(cases[_i][1], case_graph(_i), 0.5, 1.5, 2), 0);
}

START_TEST(reads_of_one_slice_are_padded_once) {
    const Graph *graph = graph_from("def g(a): return sum(a[1:3] * a[1:3] + a[1:3] + sin(a[1:3]))\n"
                                    "def f(a: f64[9]): return gradient(g, a)");
    Graph *opened;
    jit_error error;
    ASSERT_OK(graph_specialize(test_arena, graph, &(Tensor){.type = FIXED_TYPE(JIT_F64, 9)}, NULL, &opened, &error),
              error);
    int joins = 0;
    EACH_NODE (node, opened) joins += node_is(node, OP_CONCAT);
    ck_assert_int_eq(joins, 1);
}

static bool gives_no_floats(const Op *op) { return op->infer == infer_predicate || !(op->dtypes & FLOATS); }

START_TEST(every_primitive_has_a_tested_rule_or_a_reason) {
    bool is_in_a_case[OP_COUNT] = {0};
    for (int i = 0; i < COUNT_OF(cases); i++)
        EACH_NODE (node, case_graph(i)) is_in_a_case[node->op->code] = true;
    for (const Op *op = ops; op < ops + OP_COUNT; op++) {
        if (op->gradient)
            ck_assert_msg(is_in_a_case[op->code] || on_vectors(op), "the rule of %s needs a case", op->name);
        else if (op->fuses_as != STRUCTURAL && op->fuses_as != COMPOSITE && op->arity && !gives_no_floats(op))
            ck_assert_msg(op->no_gradient, "%s needs a gradient, or a reason for having none", op->name);
    }
}

static const char *const refusals[][2] = {
    {"sum(on_host(a))", "on_host: cannot be differentiated: a host op has no rule"},
    {"sum(loop(halve, 9, True, a, conditional=True)[1])", "only the data decide how many turns it takes"},
    {"sum(full([2], sum(a), f64))", "the elements of a variable decide a shape or an attribute"},
    {"squeeze(a)", "only a float of rank 0 has one, but the result is f64[2]"},
};

START_TEST(refusals_name_the_cause) {
    const Graph *graph = graph_from("def halve(i, go, a): return sum(a) > 1.0, a / 2.0\n"
                                    "def g(a): return %s\n"
                                    "def f(a: f64[2]): return gradient(g, a)",
                                    refusals[_i][0]);
    Tensor input = uniform(&(Random){1}, &FIXED_TYPE(JIT_F64, 2), 1, 2), outputs[2];
    jit_error error;
    ck_assert_int_ne(reference_run(test_arena, graph, &input, outputs, NULL, &error), JIT_OK);
    ASSERT_CONTAINS(error.message, refusals[_i][1]);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, ops_on_vectors_agree_with_differences);
    tcase_add_loop_test(tests, cases_agree_with_differences, 0, COUNT_OF(cases));
    tcase_add_test(tests, reads_of_one_slice_are_padded_once);
    tcase_add_test(tests, every_primitive_has_a_tested_rule_or_a_reason);
    tcase_add_loop_test(tests, refusals_name_the_cause, 0, COUNT_OF(refusals));
}
