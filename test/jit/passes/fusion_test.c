// Op sequences, and where the fusion pass cuts.
#include "jit/passes/grouping.h"
#include "jit/passes/passes.h"
#include "lib/base/map.h"
#include "lib/formats/jit.h"
#include "test/support/graph_text.h"
#include "test/support/test.h"

static PassContext context;

static Graph *after(const char *pipeline, Graph *graph) {
    context = (PassContext){.verifies = true, .wants_remarks = true};
    jit_error error;
    ASSERT_OK(run_pipeline(pipeline, graph, &context, &error), error);
    return graph;
}

static const char *dump_of(const Sequences *all) {
    Text text = {.arena = test_arena};
    sequences_dump(&text, all);
    return text_string(&text);
}

START_TEST(sequences_append_merge_and_remove) {
    Graph *graph = graph_from("def f(x: f32[4]):\n  t = exp(x)\n  return t + cos(sin(x))");
    Node *exp = graph->first->next, *sin = exp->next, *cos = sin->next, *add = cos->next;
    Sequences all = sequences_create(test_arena, graph);
    Sequence *first = sequence_begin(&all, exp, NULL), *second = sequence_begin(&all, sin, NULL);
    sequence_append(&all, second, cos);
    sequence_begin(&all, add, NULL);
    ck_assert_str_eq(dump_of(&all), "0: t = exp\n1: sin, cos\n2: add\n");
    Sequence *merged = sequence_merge(&all, second, first);
    ck_assert(sequence_of(&all, exp) == merged && sequence_of(&all, cos) == merged);
    sequence_remove(&all, add);
    sequence_remove(&all, sin);
    ck_assert_ptr_null(sequence_of(&all, sin));
    sequence_begin(&all, sin, merged);
    ck_assert_str_eq(dump_of(&all), "0: sin\n1: t = exp, cos\n");
}

typedef struct {
    const char *body, *executors, *reason; // the reason is that of the first remark
} Case;

// c is a constant, too large to fold.
static Graph *graph_of(const char *body) {
    Text zeros = {.arena = test_arena};
    for (int i = 0; i < 48 * 48; i++) text_put(&zeros, "0.0,");
    return graph_from("def f(x: f32[48, 48], y: f32[48, 48], w: f32[48, 48], s: f32[48]):\n"
                      "  c = reshape(f32([%s]), shape=[48, 48])\n  %s",
                      zeros.data, body);
}

#define SOFTMAX "p = exp(x @ y)\n  p = p / sum(p, axis=-1, keepdims=True)\n  "

static const Case fused[] = {
    {"t = exp(x)\n  return t + y, t * s", "{exp add multiply}", NULL},
    {"return exp(x), sum(x)", "{exp sum}", NULL},
    {"return exp(s), sin(s)", "{exp} {sin}", NULL},
    {"return exp(x), sin(y)", "{exp} {sin}", NULL},
    {"return x @ w, x @ y", "{reshape contract} {reshape contract}", NULL},
    {"return sum(relu(exp(x) @ w + s) + sin(y), axis=1)", "{exp} {reshape contract add relu sin add sum}",
     "a matrix product reads"},
    {"t = tanh(x)\n  return exp(t) + sum(t @ w)", "{tanh} {reshape contract sum exp add}", "a matrix product reads"},
    {"t = x @ w\n  return t + t @ w", "{reshape contract} {reshape contract add}", "a matrix product reads"},
    {"t = permute_dims(exp(x))\n  return t + t @ w", "{exp} {permute_dims reshape contract add}",
     "a matrix product reads"},
    {"return reshape(permute_dims(exp(x)), shape=[24, 96]) @ concat([w, w])",
     "{exp permute_dims reshape} {concat} {contract}", "a matrix product reads"},
    {"return reshape(permute_dims(exp(x)), shape=[2, 24, 48]) @ w", "{exp} {permute_dims reshape contract}",
     "a matrix product reads"},
    {SOFTMAX "return p @ w", "{reshape contract exp sum divide reshape contract}", NULL},
    {SOFTMAX "return p @ (w @ w @ w)",
     "{reshape contract} {reshape contract} {reshape contract exp sum divide reshape contract}",
     "a matrix product reads"},
    {"p = exp(x @ y + sin(s))\n  return p / sum(p, axis=-1, keepdims=True) @ w",
     "{sin} {reshape contract add exp sum divide reshape contract}", "shared by many"},
    {SOFTMAX "return p @ c", "{reshape contract exp sum divide} {reshape reshape contract}", "a matrix product reads"},
    {"return exp(x @ y) @ w", "{reshape contract exp} {reshape contract}", "a matrix product reads"},
    {"return x * sin(exp(c))", "{reshape exp sin} {multiply}", "only on constants"},
    {"keep = iota(shape=[48, 48], axis=0) < iota(shape=[48, 48], axis=1)\n  return where(keep, where(keep, x, y) @ w, "
     "y)",
     "{iota iota less where} {reshape contract iota iota less where}", "a matrix product reads"},
    {"t = exp(x)\n  return sin(t) + on_host(t)", "{exp} on_host {sin add}", "the host runs"},
    {"return on_host(permute_dims(x))", "{permute_dims} on_host", "the host runs"},
    {"a = on_host(on_host(sin(x)))\n  b = on_host(cos(y))\n  return b, a", "{sin} on_host on_host {cos} on_host",
     "the host runs"},
    {"return exp(x)[1:]", "{exp slice}", NULL},
    {"t = exp(s)\n  return t, t, y, astype(1.0, f32)", "{identity} {exp identity} {identity}", NULL},
    {"a = exp(x) @ w\n  b = sin(y) @ w\n  return a, b", "{exp} {reshape contract} {sin} {reshape contract}",
     "a matrix product reads"},
};

static const Case isolated[] = {
    {"return exp(x) * 2.0 + y", "{exp} {multiply} {add}", "fusion is off"},
    {"return exp(x ** 3.0)", "{multiply multiply} {exp}", "fusion is off"},
    {"return permute_dims(x) + y", "{permute_dims add}", NULL},
    {"return exp(on_host(sin(x)))", "{sin} on_host {exp}", "the host runs"},
};

static void check(const char *pipeline, Case expected) {
    ck_assert_str_eq(operators_of(after(pipeline, graph_of(expected.body))), expected.executors);
    ck_assert_int_eq(context.remarks.count > 0, expected.reason != NULL);
    if (expected.reason) ASSERT_CONTAINS(context.remarks.items[0].reason, expected.reason);
}

START_TEST(fuses) { check(FUSED_PIPELINE, fused[_i]); }
START_TEST(isolates) { check(UNFUSED_PIPELINE, isolated[_i]); }

static const char *printed(const Graph *graph) {
    Text text = {.arena = test_arena};
    print_jit(&text, graph);
    return text.data;
}

START_TEST(a_fused_graph_prints_parses_and_fuses_again) {
    Graph *graph = graph_of(fused[_i].body);
    ck_assert_str_eq(printed(graph_from("%s", printed(graph))), printed(graph));
    Graph *parsed = graph_from("%s", printed(after(FUSED_PIPELINE, graph)));
    ck_assert_str_eq(printed(parsed), printed(graph));
    ck_assert_int_eq(count_nodes(after(FUSED_PIPELINE, parsed), OP_EXECUTOR), count_nodes(graph, OP_EXECUTOR));
}

// ---- Large graphs. Each builder adds about `size` operators and returns the result.

static Value *new_input(Graph *graph) { return graph_parameter(graph, "x", &FIXED_TYPE(JIT_F32, 4, 6)); }

static Value *chain(Graph *graph, int size) {
    static const OpCode period[] = {OP_EXP, OP_SIN, OP_SIN, OP_ABS, OP_SQRT, OP_COS, OP_TANH};
    Value *x = new_input(graph);
    for (int i = 0; i < size; i++) x = APPLY(graph, period[i % COUNT_OF(period)], x);
    return x;
}

static Value *diamonds(Graph *graph, int size) {
    Value *x = new_input(graph);
    for (int i = 0; i < size / 3; i++) {
        Value *left = APPLY(graph, OP_SIN, x);
        x = APPLY(graph, OP_ADD, left, APPLY(graph, OP_COS, x));
    }
    return x;
}

static Value *many_inputs(Graph *graph, int size) {
    Value *total = new_input(graph);
    for (int i = 0; i < size / 2; i++) total = APPLY(graph, OP_ADD, APPLY(graph, OP_EXP, new_input(graph)), total);
    return total;
}

static Value *many_uses(Graph *graph, int size) {
    Value *shared = APPLY(graph, OP_EXP, new_input(graph)), *total = shared;
    for (int i = 0; i < size; i++) total = APPLY(graph, OP_SUBTRACT, shared, total);
    return total;
}

static Value *views(Graph *graph, int size) {
    Value *x = new_input(graph);
    for (int i = 0; i < size / 2; i++)
        x = APPLY_WITH(graph, OP_RESHAPE, VALUES(APPLY(graph, OP_PERMUTE_DIMS, x)),
                       ATTRS(DIMS_ATTR("shape", x->type.dim, 2)));
    return x;
}

static Value *wide_concat(Graph *graph, int size) {
    Value **parts = NEW(test_arena, Value *, size);
    for (int i = 0; i < size; i++) parts[i] = new_input(graph);
    return first_output(graph_add(graph, &ops[OP_CONCAT], parts, size, NULL, 0));
}

static const struct {
    Value *(*build)(Graph *graph, int size);
    int most_executors, most_bodies;
} large[] = {{chain, 100, 3},     {diamonds, 100, 3}, {many_inputs, 260, 3},
             {many_uses, 100, 3}, {views, 100, 3},    {wide_concat, 330, 2}};

START_TEST(oversized_groups_split_into_few_distinct_bodies) {
    Graph *graph = graph_create(test_arena, "large");
    graph_result(graph, "y", large[_i].build(graph, 20000));
    Map bodies = {0};
    EACH_NODE (node, after(FUSED_PIPELINE, graph)) {
        if (!node_is(node, OP_EXECUTOR)) continue;
        int operands = node->input_count + node->output_count;
        ck_assert_int_le(operands, MAX_GROUP_OPERANDS);
        ck_assert_int_le(node->body->node_count - operands, MAX_GROUP_NODES);
        const char *operators = operators_of(node->body);
        map_slot(test_arena, &bodies, operators, strlen(operators));
    }
    ck_assert_int_le(count_nodes(graph, OP_EXECUTOR), large[_i].most_executors);
    ck_assert_int_le((int)bodies.count, large[_i].most_bodies);
    ASSERT_CONTAINS(context.remarks.items[0].reason, "too large");
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, sequences_append_merge_and_remove);
    tcase_add_loop_test(tests, fuses, 0, COUNT_OF(fused));
    tcase_add_loop_test(tests, isolates, 0, COUNT_OF(isolated));
    tcase_add_loop_test(tests, a_fused_graph_prints_parses_and_fuses_again, 0, COUNT_OF(fused));
    tcase_add_loop_test(tests, oversized_groups_split_into_few_distinct_bodies, 0, COUNT_OF(large));
}
