// Replaces composites with their definitions and executors with their bodies, until only primitives are left.
// A composite whose shapes are not yet known stays.
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"

static bool can_expand(const Node *node) {
    if (node->op->fuses_as != COMPOSITE) return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!is_static(node_input(node, i))) return false;
    return !has_late_attr(node);
}

static void expand_all(Arena *scratch, Graph *graph) {
    for (Node *node = graph->first; node && !graph->error.status;) {
        if (!can_expand(node)) {
            node = node->next;
            continue;
        }
        const Node *previous = node->previous;
        Value **results = NEW(scratch, Value *, node->output_count);
        begin_replacing(node);
        node->op->expand(node, results);
        finish_replacing(node, results);
        node = previous ? previous->next : graph->first; // the new nodes may be composites too
    }
}

static bool run_decompose(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass;
    int node_ids = graph->node_ids, node_count = graph->node_count;
    graph_inline_executors(graph);
    Arena *scratch = arena_create(graph->arena);
    expand_all(scratch, graph);
    arena_release(scratch);
    return apply_rules(&power_rules, graph, context) || graph->node_ids != node_ids || graph->node_count != node_count;
}

const Pass decompose_pass = {.name = "decompose", .run = run_decompose};
