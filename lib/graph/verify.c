#include "lib/graph/verify.h"

#include "lib/graph/control.h"

static jit_status broken(const Node *node, const char *cause, jit_error *error) {
    return fail_at_origin(error, node->origin, JIT_ERR_INTERNAL, cause);
}

static jit_status verify_links(Arena *scratch, const Graph *graph, jit_error *error) {
    bool *placed = NEW(scratch, bool, graph->node_ids);
    int64_t inputs = 0, uses = 0;
    EACH_NODE (node, graph) {
        if (node->graph != graph || (node->next ? node->next->previous : graph->last) != node)
            return broken(node, "the list of nodes is broken", error);
        for (const Use *use = node->inputs; use < node->inputs + node->input_count; use++, inputs++) {
            const Node *producer = use->value->producer;
            if (producer->graph != graph || !placed[producer->id])
                return broken(node, "an input is not defined before it", error);
            if (use->user != node || *use->link != use) return broken(node, "an input does not list this use", error);
        }
        for (int i = 0; i < node->output_count; i++)
            EACH_USE (use, &node->outputs[i]) {
                if (use->value != &node->outputs[i]) return broken(node, "it lists a use of another value", error);
                uses++;
            }
        placed[node->id] = true;
    }
    return uses == inputs ? JIT_OK : fail(error, JIT_ERR_INTERNAL, "a removed node still uses a value");
}

// Rewrites and declarations may make one side more definite than the other, but never contradict it.
static jit_status verify_types(Arena *scratch, const Graph *graph, jit_error *error) {
    const Graph *inferred = graph_copy(scratch, graph);
    if (inferred->error.status) return fail(error, JIT_ERR_INTERNAL, "%s", inferred->error.message);
    const Node *twin = inferred->first;
    EACH_NODE (node, graph) {
        if (node_is(node, OP_PARAMETER) || node_is(node, OP_RESULT)) continue;
        while (node_is(twin, OP_PARAMETER)) twin = twin->next;
        for (int i = 0; i < node->output_count; i++)
            if (!type_may_equal(&node->outputs[i].type, &twin->outputs[i].type))
                return broken(node, "an output's type is not what its inputs give", error);
        twin = twin->next;
    }
    return JIT_OK;
}

jit_status graph_verify(Arena *scratch, const Graph *graph, jit_error *error) {
    TRY(graph_status(graph, error));
    Arena *arena = arena_create(scratch);
    TRY(verify_links(arena, graph, error));
    TRY(verify_types(arena, graph, error));
    arena_release(arena);
    EACH_NODE (node, graph)
        for (int i = 0; i < body_count(node); i++) TRY(graph_verify(scratch, body_at(node, i), error));
    return JIT_OK;
}
