// Dead code elimination. One backward sweep is enough, because it visits all of a node's users before the node.
#include "jit/passes/passes.h"
#include "lib/graph/visitor.h"

static bool is_dead(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i].uses) return false;
    return !node_is(node, OP_PARAMETER) && !node_is(node, OP_RESULT) && !node_has_effects(node);
}

static bool run_dce(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass, (void)context;
    int count = graph->node_count;
    for (Node *node = graph->last; node; node = node->previous)
        if (is_dead(node)) graph_remove(node);
    return graph->node_count != count;
}

const Pass dce_pass = {.name = "dce", .run = run_dce};
