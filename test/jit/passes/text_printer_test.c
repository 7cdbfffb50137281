// Printing a graph and parsing the text gives the same graph, before and after fusion.
#include "jit/passes/passes.h"
#include "lib/formats/jit.h"
#include "lib/formats/onnx.h"
#include "lib/reference/specialize.h"
#include "test/support/graph_text.h"
#include "test/support/random_graph.h"
#include "test/support/test.h"

static const char *dump; // for the message

#define SAME(holds) ck_assert_msg(holds, "not so: %s, after printing\n%.3000s", #holds, dump)

static bool same_attr(const Attr *a, const Attr *b) {
    if (a->kind != b->kind || a->count != b->count) return false;
    if (a->kind == ATTR_STRING) return !strcmp(a->string, b->string);
    if (a->kind == ATTR_INTS || a->kind == ATTR_FLOATS)
        return !a->count || !memcmp(a->ints, b->ints, (size_t)a->count * sizeof *a->ints);
    return a->kind == ATTR_ABSENT || a->i == b->i;
}

// Named dims may be numbered anew.
static bool same_type(const Value *a, const Value *b) {
    if (a->type.dtype != b->type.dtype || a->type.rank != b->type.rank) return false;
    for (int axis = 0; axis < a->type.rank; axis++) {
        const char *name = graph_dim_name(a->producer->graph, size_at(&a->type, axis));
        const char *other = graph_dim_name(b->producer->graph, size_at(&b->type, axis));
        if (name && other ? strcmp(name, other) != 0 : size_at(&a->type, axis) != size_at(&b->type, axis)) return false;
    }
    return true;
}

static void compare_graphs(const Graph *a, const Graph *b);

// `twins` has the node of b's graph for each node of a's that has been compared.
static void compare_nodes(const Node *a, const Node *b, const Node **twins) {
    SAME(!twins[a->id] || twins[a->id] == b);
    if (twins[a->id]) return;
    twins[a->id] = b;
    SAME(a->op == b->op && a->input_count == b->input_count && a->output_count == b->output_count);
    for (int i = 0; i < a->op->attr_count; i++) SAME(same_attr(&a->attrs[i], &b->attrs[i]));
    for (int i = 0; i < a->output_count; i++) {
        SAME(same_type(&a->outputs[i], &b->outputs[i]));
        SAME(!a->outputs[i].name || (b->outputs[i].name && !strcmp(a->outputs[i].name, b->outputs[i].name)));
    }
    if (node_is(a, OP_CONSTANT))
        SAME(!memcmp(a->constant->data, b->constant->data, (size_t)type_bytes(&a->constant->type)));
    if (node_is(a, OP_EXECUTOR)) compare_graphs(a->body, b->body);
    for (int i = 0; i < a->input_count; i++) {
        SAME(value_index(node_input(a, i)) == value_index(node_input(b, i)));
        compare_nodes(node_input(a, i)->producer, node_input(b, i)->producer, twins);
    }
}

static void compare_graphs(const Graph *a, const Graph *b) {
    SAME(a->node_count == b->node_count && a->parameters.count == b->parameters.count &&
         a->results.count == b->results.count);
    const Node **twins = NEW(test_arena, const Node *, a->node_ids);
    for (int i = 0; i < a->parameters.count; i++) compare_nodes(a->parameters.items[i], b->parameters.items[i], twins);
    for (int i = 0; i < a->results.count; i++) compare_nodes(a->results.items[i], b->results.items[i], twins);
}

static Graph *round_trip(const Graph *graph) {
    Text text = {.arena = test_arena};
    print_jit(&text, graph);
    dump = text.data;
    Graph *parsed = graph_from("%s", dump);
    compare_graphs(graph, parsed);
    SAME(!strcmp(graph->name, parsed->name));
    for (int i = 0; i < graph->results.count; i++)
        SAME(!graph->results.items[i]->label ||
             !strcmp(graph->results.items[i]->label, parsed->results.items[i]->label));
    return parsed;
}

START_TEST(a_random_graph_comes_back) {
    RandomGraph random = random_graph(test_arena, _i % 4 ? STRUCTURED_GRAPH : ELEMENTWISE_GRAPH, _i);
    Graph *graph;
    jit_error error;
    ASSERT_OK(graph_specialize(test_arena, round_trip(random.graph), random_graph_inputs(test_arena, &random), NULL,
                               &graph, &error),
              error);
    for (int fusions = 0; fusions < 2; fusions++) {
        ASSERT_OK(run_pipeline(FUSED_PIPELINE, graph, NULL, &error), error);
        graph = round_trip(graph);
    }
}

static const char *const awkward[] = {
    "def f(x: f32[...], y: f32[None, N], z: f32[()]):\n return x + z, reshape(y, [N, -1]), x[..., 1:N]",
    "def f(x: f16[2]):\n return x * -0.0, x + nan, 2 - f16(1), where(True, 1.0, x), x, x",
    "def f():\n return frombytes(f32[2], '0100c07f0100807f'), frombytes(i8[0, 3], ''), f32([]), u64(2**63), "
    "f64(5e-324)",
    "def f(x: f32[2]):\n exp = -x\n t0 = exp(exp) + 1\n pi = t0 * inf\n t0 = pi + 1\n return pi, t0",
    "def f(x: f32[2]):\n return ()",
    "def g(a):\n return a + 1\ndef h(b):\n return executor(g, b), executor(g, -b)\ndef f(x: i8[N]):\n return "
    "executor(h, x)",
    "@names('1 \"g\"', a='def', b='f32', c='', d='a b', e='a/b', g='\\xff\\t', N='n + 1', h='nan')\n"
    "@outputs('x\\ny', 'x\\ny')\n"
    "def f(a: f32[N], b: f32[N]):\n c = a + b\n d = -c\n e = -d\n g = -e\n h = g + nan\n return h, a",
};

START_TEST(awkward_names_types_and_constants_come_back) { round_trip(graph_from("%s", awkward[_i])); }

static const char *const models[] = {"layers", "shapes", "odd_names"};

START_TEST(an_imported_model_comes_back) {
    Graph *graph = graph_create(test_arena, models[_i]);
    jit_error error;
    ASSERT_OK(onnx_load(graph, arena_printf(test_arena, SOURCE_DIR "/test/data/%s.onnx", models[_i]), &error), error);
    round_trip(graph);
}

void add_tests(TCase *tests) {
    Seeds seeds = test_seeds(200);
    tcase_add_loop_test(tests, a_random_graph_comes_back, seeds.first, seeds.end);
    tcase_add_loop_test(tests, awkward_names_types_and_constants_come_back, 0, COUNT_OF(awkward));
    tcase_add_loop_test(tests, an_imported_model_comes_back, 0, COUNT_OF(models));
}
