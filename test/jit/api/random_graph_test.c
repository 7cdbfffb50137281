// Random graphs through the public API, one seed to a test, taking the targets that the host runs in turn:
// 1. Unfused, with every value an output: each op agrees with the reference on its actual inputs.
// 2. Fused, row-major and then in random layouts and in place: it agrees with the unfused run.
// 3. On two threads: the same bits as on one.
// 4. The same again, with each of the scheduler's choices drawn at random.
// Intermediates and scratch start out as NaNs, and the verifiers run after every pass and scheduler step.
//
// JITFUSE_TEST_SEED and JITFUSE_TEST_COUNT choose the seeds, JITFUSE_TEST_KIND=elementwise|structured|large|narrow one
// kind, and JITFUSE_TEST_PRINT=1 prints each graph before it runs. A seed that fails prints the smallest part of its
// graph that does.
#include "codegen/target.h"
#include "jit/passes/passes.h"
#include "lib/formats/jit.h"
#include "lib/graph/visitor.h"
#include "lib/reference/interpreter.h"
#include "test/support/agreement.h"
#include "test/support/placement.h"
#include "test/support/poison.h"
#include "test/support/random_graph.h"
#include "test/support/test.h"
#include "test/support/ulp.h"

#include <jitfuse/jitfuse.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    int seed;
    const char *target;
    RandomGraph random;
    Tensor *known; // by value id: inputs, constants, and what the unfused run gave
} Trial;

typedef struct {
    const char *fuse, *threads;
    bool is_dense;
} Mode;

static const char *target_for(int seed) {
    static const char *const names[] = {"host", "x86-64-v2", "host", "x86-64-v3", "x86-64-v4"};
    const Target *target = NULL;
    const char *name = names[seed % COUNT_OF(names)];
    return target_named(name, &target, NULL) == JIT_OK && target->runs_here ? name : "host";
}

static void collect(void *values, Node *node) {
    for (int i = 0; i < node->output_count; i++) PUSH(test_arena, (ValueList *)values, &node->outputs[i]);
}

static ValueList computed_values(const Graph *graph) {
    ValueList values = {0};
    visit_graph(test_arena, graph, &(Visitor){.operation = collect, .state = &values});
    return values;
}

// The text of the trial's graph, with these results and without what they do not need.
static const char *text_with(const Trial *trial, ValueList results) {
    Graph *source = trial->random.graph;
    NodeList own = source->results;
    source->results = (NodeList){0};
    EACH (value, results) graph_result(source, arena_printf(test_arena, "y%d", source->results.count), *value);
    Graph *graph = graph_copy(test_arena, source);
    EACH (result, source->results) graph_remove(*result);
    source->results = own;
    ASSERT_OK(run_pipeline("dce", graph, NULL, &graph->error), graph->error);
    Text text = {.arena = test_arena};
    print_jit(&text, graph);
    return text.data;
}

static void destroy_program(void *program) { jit_program_destroy(program); }

static jit_status compile(const Trial *trial, const char *text, Mode mode, jit_program **program, jit_error *error) {
    jit_graph *graph = NULL;
    TRY(jit_graph_parse(NULL, "random.jit", text, strlen(text), &graph, error));
    jit_options *options = jit_options_create();
    ASSERT_OK(jit_options_set(options, "fuse", mode.fuse, error), *error);
    ASSERT_OK(jit_options_set(options, "threads", mode.threads, error), *error);
    ASSERT_OK(jit_options_set(options, "target", trial->target, error), *error);
    ASSERT_OK(jit_options_set_allocator(options, &poisoning_allocator, error), *error);
    jit_status status = jit_compile_graph(graph, options, program, error);
    jit_options_destroy(options);
    jit_graph_destroy(graph);
    if (status == JIT_OK) arena_defer(test_arena, destroy_program, *program);
    return status;
}

// The inputs, then the outputs. An output may take the place of an input.
static Placement **place_all(const Trial *trial, ValueList results, bool is_dense) {
    Random random = {(uint64_t)trial->seed};
    int inputs = trial->random.inputs.count;
    Placement **places = NEW(test_arena, Placement *, inputs + results.count);
    bool *is_reused = NEW(test_arena, bool, inputs);
    for (int i = 0; i < inputs; i++) {
        const RandomInput *input = &trial->random.inputs.items[i];
        places[i] =
            place(test_arena, &random, &input->tensor.type, is_dense || one_in(&random, 3), input->repeated_axes);
        placement_write(places[i], &input->tensor);
        is_reused[i] = is_dense || input->repeated_axes;
    }
    for (int i = 0; i < results.count; i++) {
        const Type *type = &results.items[i]->type;
        int twin = 0;
        while (twin < inputs && (is_reused[twin] || !type_equal(&places[twin]->type, type) || one_in(&random, 2)))
            twin++;
        if (twin < inputs) is_reused[twin] = true;
        places[inputs + i] =
            twin < inputs ? places[twin] : place(test_arena, &random, type, is_dense || one_in(&random, 3), 0);
    }
    return places;
}

// Here and below, returns NULL or what went wrong.
static const char *run(const Trial *trial, ValueList results, Mode mode, Tensor *outputs) {
    jit_error error;
    jit_program *program = NULL;
    int inputs = trial->random.inputs.count, count = inputs + results.count;
    Placement **places = place_all(trial, results, mode.is_dense);
    jit_tensor *tensors = NEW(test_arena, jit_tensor, count);
    for (int i = 0; i < count; i++) tensors[i] = placed_tensor(places[i]);
    if (compile(trial, text_with(trial, results), mode, &program, &error) != JIT_OK ||
        jit_program_run(program, tensors, (size_t)inputs, tensors + inputs, (size_t)results.count, &error) != JIT_OK)
        return arena_printf(test_arena, "fuse=%s: %s", mode.fuse, error.message);
    for (int i = 0; i < inputs; i++) {
        int writer = inputs;
        while (writer < count && places[writer] != places[i]) writer++;
        Tensor after = placement_read(test_arena, places[i]);
        if (writer == count &&
            disagreement(test_arena, &after, &trial->random.inputs.items[i].tensor, BIT_FOR_BIT, NULL))
            return arena_printf(test_arena, "fuse=%s: x%d was overwritten", mode.fuse, i);
    }
    for (int i = 0; i < results.count; i++) {
        outputs[i] = placement_read(test_arena, places[inputs + i]);
        if (!placement_gaps_are_intact(test_arena, places[inputs + i]))
            return arena_printf(test_arena, "fuse=%s: memory between the elements of y%d was written", mode.fuse, i);
    }
    return NULL;
}

// Loose enough for any order of summing small numbers; a misplaced element is far outside it.
static Tolerance inexact_tolerance(const Tensor *expected) {
    double largest = SMALL_MAGNITUDE;
    for (int64_t i = 0, count = type_elements(&expected->type); i < count; i++)
        largest = fmax(largest, fabs(tensor_get(expected, i).f));
    return (Tolerance){dtype_in(expected->type.dtype, HALVES) ? 2 : 2048, .floor = largest};
}

// The reference is itself rounded. Activations are as accurate as their formulas, which cancel or underflow near 0.
static Tolerance tolerance_of(const Op *op) {
    if (op->code == OP_FLOOR_DIVIDE) return (Tolerance){.ulps = 2, .exact_below = LEAST_ROUNDED_QUOTIENT};
    bool cancels = ulp_floor(op->code, JIT_F32, 1) > 0;
    return (Tolerance){ceil(ulp_bound(op->code)) * (cancels ? 4 : 1), .floor = cancels};
}

static const char *check_op(const Trial *trial, const Value *value) {
    const Node *node = value->producer;
    Tensor *inputs = NEW(test_arena, Tensor, node->input_count), *outputs = NEW(test_arena, Tensor, node->output_count);
    for (int i = 0; i < node->input_count; i++) inputs[i] = trial->known[node_input(node, i)->id];
    jit_error error;
    ASSERT_OK(reference_evaluate(test_arena, node, inputs, outputs, &error), error);
    Tensor expected = outputs[value_index(value)];
    Tolerance tolerance = trial->random.is_inexact[value->id] ? inexact_tolerance(&expected) : tolerance_of(node->op);
    int64_t at = 0;
    const char *problem = disagreement(test_arena, &trial->known[value->id], &expected, tolerance, &at);
    if (!problem) return NULL;
    problem = arena_printf(test_arena, "unfused %s against the reference: %s", node->op->name, problem);
    for (int i = 0; i < node->input_count && node->op->fuses_as == ELEMENTWISE; i++)
        if (type_same_shape(&inputs[i].type, &value->type))
            problem =
                arena_printf(test_arena, "%s; operand %d is %s", problem, i, element_text(test_arena, &inputs[i], at));
    return problem;
}

static const char *check_unfused(const Trial *trial, ValueList values) {
    Tensor *outputs = NEW(test_arena, Tensor, values.count);
    const char *problem = run(trial, values, (Mode){"off", "1", true}, outputs);
    for (int i = 0; i < values.count; i++) trial->known[values.items[i]->id] = outputs[i];
    for (int i = 0; i < values.count && !problem; i++) problem = check_op(trial, values.items[i]);
    return problem;
}

static const char *check_fused_in(const Trial *trial, ValueList results, bool is_dense) {
    const char *layouts = is_dense ? "row-major" : "random layouts";
    Tensor *alone = NEW(test_arena, Tensor, results.count), *threaded = NEW(test_arena, Tensor, results.count);
    const char *problem = run(trial, results, (Mode){"on", "1", is_dense}, alone);
    if (!problem) problem = run(trial, results, (Mode){"on", "2", is_dense}, threaded);
    if (problem) return arena_printf(test_arena, "%s, %s", layouts, problem);
    for (int i = 0; i < results.count; i++) {
        const Tensor *unfused = &trial->known[results.items[i]->id];
        Tolerance tolerance = trial->random.is_inexact[results.items[i]->id] ? inexact_tolerance(unfused) : BIT_FOR_BIT;
        problem = disagreement(test_arena, &alone[i], unfused, tolerance, NULL);
        if (problem) return arena_printf(test_arena, "%s, fused y%d against unfused: %s", layouts, i, problem);
        problem = disagreement(test_arena, &threaded[i], &alone[i], BIT_FOR_BIT, NULL);
        if (problem) return arena_printf(test_arena, "%s, y%d on two threads against one: %s", layouts, i, problem);
    }
    return NULL;
}

static const char *check_fused(const Trial *trial, ValueList results) {
    const char *problem = check_fused_in(trial, results, true);
    if (!problem) problem = check_fused_in(trial, results, false);
    if (problem) return problem;
    const char *forcing = arena_printf(test_arena, "random=%d", trial->seed);
    setenv("JITFUSE_FORCE", forcing, 1);
    problem = check_fused_in(trial, results, trial->seed % 2);
    unsetenv("JITFUSE_FORCE");
    return problem ? arena_printf(test_arena, "JITFUSE_FORCE=%s, %s", forcing, problem) : NULL;
}

static void report_any(const Trial *trial, ValueList results, const char *problem) {
    if (!problem) return;
    fprintf(stderr, "# seed %d, target=%s: %s\n%s\n", trial->seed, trial->target, problem, text_with(trial, results));
    ck_abort_msg("seed %d, target=%s: %s", trial->seed, trial->target, problem);
}

static void try_seed(GraphKind kind, int seed) {
    Trial trial = {seed, target_for(seed), random_graph(test_arena, kind, seed), NULL};
    const Graph *graph = trial.random.graph;
    trial.known = NEW(test_arena, Tensor, graph->value_ids);
    for (int i = 0; i < graph->parameters.count; i++)
        trial.known[graph->parameters.items[i]->outputs->id] = trial.random.inputs.items[i].tensor;
    EACH_NODE (node, graph)
        if (node_is(node, OP_CONSTANT)) trial.known[node->outputs->id] = *node->constant;
    ValueList values = computed_values(graph), results = {0};
    EACH (result, graph->results) PUSH(test_arena, &results, node_input(*result, 0));
    if (getenv("JITFUSE_TEST_PRINT"))
        fprintf(stderr, "# seed %d, target=%s\n%s\n", seed, trial.target, text_with(&trial, results));

    const char *problem = values.count ? check_unfused(&trial, values) : NULL;
    for (ValueList first = {values.items, 1, 0}; problem && first.count <= values.count; first.count++)
        report_any(&trial, first, check_unfused(&trial, first));
    problem = check_fused(&trial, results);
    for (int i = 0; problem && i < values.count; i++) {
        ValueList one = {&values.items[i], 1, 0};
        report_any(&trial, one, check_fused(&trial, one));
    }
    report_any(&trial, results, problem);
}

START_TEST(elementwise_graph) { try_seed(ELEMENTWISE_GRAPH, _i); }
START_TEST(structured_graph) { try_seed(STRUCTURED_GRAPH, _i); }
START_TEST(large_graph) { try_seed(LARGE_GRAPH, _i); }
START_TEST(narrow_graph) { try_seed(NARROW_GRAPH, _i); }
START_TEST(layered_graph) { try_seed(LAYERED_GRAPH, _i); }

void add_tests(TCase *tests) {
    setenv("JITFUSE_VERIFY", "1", 1);
    const char *only = getenv("JITFUSE_TEST_KIND");
    Seeds small = test_seeds(60), large = test_seeds(10);
    if (!only || !strcmp(only, "elementwise")) tcase_add_loop_test(tests, elementwise_graph, small.first, small.end);
    if (!only || !strcmp(only, "structured")) tcase_add_loop_test(tests, structured_graph, small.first, small.end);
    if (!only || !strcmp(only, "large")) tcase_add_loop_test(tests, large_graph, large.first, large.end);
    if (!only || !strcmp(only, "narrow")) tcase_add_loop_test(tests, narrow_graph, large.first, large.end);
    if (!only || !strcmp(only, "layered")) tcase_add_loop_test(tests, layered_graph, small.first, small.end);
}
