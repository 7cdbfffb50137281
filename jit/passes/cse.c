// Common subexpression elimination. A node's key is its op, inputs and attributes, as bytes. Inputs are merged before
// their readers, so one sweep finds equal subgraphs of any depth.
#include "jit/passes/node_key.h"
#include "jit/passes/passes.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/graph/visitor.h"

static bool may_have_twin(const Node *node) {
    return !node_is(node, OP_PARAMETER) && !node_is(node, OP_RESULT) && !node_has_effects(node);
}

static bool run_cse(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass, (void)context;
    Arena *scratch = arena_create(graph->arena);
    Text key = {.arena = scratch};
    Map seen = {0};
    int count = graph->node_count;
    EACH_NODE (node, graph) {
        if (!may_have_twin(node)) continue;
        key.size = 0;
        append_node_key(&key, node);
        void **slot = map_slot(scratch, &seen, key.data, key.size);
        Node *twin = *slot;
        if (!twin) {
            *slot = node;
            continue;
        }
        for (int i = 0; i < node->output_count; i++) value_replace_uses(&node->outputs[i], &twin->outputs[i]);
        graph_remove(node);
    }
    arena_release(scratch);
    return graph->node_count != count;
}

const Pass cse_pass = {.name = "cse", .run = run_cse};
