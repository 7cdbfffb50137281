// The passes on random graphs, judged by the reference interpreter alone: after decomposition, no pass changes a bit,
// except that `layout` may reorder a sum.
#include "jit/passes/passes.h"
#include "lib/reference/interpreter.h"
#include "test/support/agreement.h"
#include "test/support/random_graph.h"
#include "test/support/test.h"

static Graph *after(const char *pipeline, const Graph *source) {
    Graph *graph = graph_copy(test_arena, source);
    jit_error error;
    ASSERT_OK(run_pipeline(pipeline, graph, &(PassContext){.verifies = true, .wants_remarks = true}, &error), error);
    return graph;
}

static Tensor *interpret(const Graph *graph, const RandomGraph *random) {
    Tensor *outputs = NEW(test_arena, Tensor, graph->results.count);
    jit_error error;
    ASSERT_OK(reference_run(test_arena, graph, random_graph_inputs(test_arena, random), outputs, NULL, &error), error);
    return outputs;
}

static void assert_all_in_executors(const Graph *graph) {
    bool *is_result = NEW(test_arena, bool, graph->value_ids);
    EACH_NODE (node, graph) ck_assert(node->op->fuses_as == STRUCTURAL || node->op->fuses_as == AT_OFFSETS);
    EACH (result, graph->results) {
        const Value *value = node_input(*result, 0);
        ck_assert((node_is(value->producer, OP_EXECUTOR) || node_is(value->producer, OP_UPDATE_SLICE)) &&
                  !is_result[value->id]);
        is_result[value->id] = true;
    }
}

static void try_seed(GraphKind kind, int seed) {
    static const char *const pipelines[] = {FUSED_PIPELINE, UNFUSED_PIPELINE, FUSED_PIPELINE "," FUSED_PIPELINE,
                                            "decompose,fuse,inside(fixpoint(simplify,cse,dce))"};
    RandomGraph random = random_graph(test_arena, kind, seed);
    const Tensor *expected = interpret(after("decompose", random.graph), &random);
    for (int i = 0; i < COUNT_OF(pipelines); i++) {
        const Graph *graph = after(pipelines[i], random.graph);
        assert_all_in_executors(graph);
        const Tensor *actual = interpret(graph, &random);
        for (int j = 0; j < graph->results.count; j++) {
            const Value *source = node_input(random.graph->results.items[j], 0);
            bool may_differ = kind == LAYERED_GRAPH && random.is_inexact[source->id];
            Tolerance tolerance = may_differ ? (Tolerance){.ulps = 64, .floor = 16} : BIT_FOR_BIT;
            const char *problem = disagreement(test_arena, &actual[j], &expected[j], tolerance, NULL);
            ck_assert_msg(!problem, "seed %d, y%d after %s: %s", seed, j, pipelines[i], problem);
        }
    }
}

START_TEST(elementwise_graph) { try_seed(ELEMENTWISE_GRAPH, _i); }
START_TEST(structured_graph) { try_seed(STRUCTURED_GRAPH, _i); }
START_TEST(layered_graph) { try_seed(LAYERED_GRAPH, _i); }

void add_tests(TCase *tests) {
    Seeds seeds = test_seeds(100);
    tcase_add_loop_test(tests, elementwise_graph, seeds.first, seeds.end);
    tcase_add_loop_test(tests, structured_graph, seeds.first, seeds.end);
    Seeds more = test_seeds(400);
    tcase_add_loop_test(tests, layered_graph, more.first, more.end);
}
