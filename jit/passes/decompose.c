// Replaces composites with their definitions and executors with their bodies, until only primitives are left.
// A composite whose shapes are not yet known stays.
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"

// Executors that nest can double a graph at each depth.
enum { MAX_INLINED_NODES = 4 * MAX_OPERATORS };

static bool can_expand(const Node *node) {
    if (node->op->fuses_as != COMPOSITE) return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!is_static(node_input(node, i))) return false;
    return !has_late_attr(node);
}

static void inline_body(Arena *scratch, const Node *executor, Value **results, int64_t *inlined) {
    *inlined += executor->body->node_count;
    if (*inlined > MAX_INLINED_NODES) {
        fail_at(executor, JIT_ERR_LIMIT, "its body takes the graph past the limit of %d operators", MAX_OPERATORS);
        return;
    }
    Value **arguments = NEW(scratch, Value *, executor->input_count);
    for (int i = 0; i < executor->input_count; i++) arguments[i] = node_input(executor, i);
    graph_inline(executor->graph, executor->body, arguments, results);
}

static bool expand_all(Arena *scratch, Graph *graph) {
    int64_t inlined = 0;
    bool changed = false;
    for (Node *node = graph->first; node && !graph->error.status;) {
        if (!can_expand(node) && !node_is(node, OP_EXECUTOR)) {
            node = node->next;
            continue;
        }
        const Node *previous = node->previous;
        Value **results = NEW(scratch, Value *, node->output_count);
        begin_replacing(node);
        if (node_is(node, OP_EXECUTOR))
            inline_body(scratch, node, results, &inlined);
        else
            node->op->expand(graph, node, results);
        finish_replacing(node, results);
        node = previous ? previous->next : graph->first; // the new nodes may be composites too
        changed = true;
    }
    return changed;
}

static bool run_decompose(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass;
    Arena *scratch = arena_create(graph->arena);
    bool changed = expand_all(scratch, graph);
    arena_release(scratch);
    return apply_rules(&power_rules, graph, context) || changed;
}

const Pass decompose_pass = {.name = "decompose", .run = run_decompose};
