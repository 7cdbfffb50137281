#include "lib/graph/pass.h"

#include "lib/base/map.h"
#include "lib/graph/verify.h"

// Every round leaves a correct graph, so stopping early loses only polish, and the time stays linear.
enum { MAX_ROUNDS = 8 };

static void verify_after(const Pass *pass, Graph *graph) {
    jit_error error;
    if (graph_verify(graph->arena, graph, &error) != JIT_OK)
        fail(&graph->error, error.status, "after the pass %s: %s", pass->name, error.message);
}

static bool run_pass(const Pass *pass, Graph *graph, PassContext *context) {
    if (graph->error.status) return false;
    if (context->cancel && check_cancel(context->cancel, &graph->error)) return false;
    bool changed = pass->run(pass, graph, context);
    if (context->verifies && !graph->error.status) verify_after(pass, graph);
    if (context->after_pass && !graph->error.status) context->after_pass(context->observer, pass->name, graph);
    return changed;
}

static bool run_each(const PassManager *manager, Graph *graph, PassContext *context) {
    bool changed = false;
    EACH (pass, *manager) changed |= run_pass(pass, graph, context);
    return changed;
}

jit_status pass_manager_run(const PassManager *manager, Graph *graph, PassContext *context, jit_error *error) {
    run_each(manager, graph, context);
    return graph_status(graph, error);
}

PassManager pass_manager_clone(Arena *arena, const PassManager *manager) {
    PassManager clone = {COPY(arena, Pass, manager->items, manager->count), manager->count, manager->count};
    EACH (pass, clone) pass->nested = pass_manager_clone(arena, &pass->nested);
    return clone;
}

static bool run_to_fixpoint(const Pass *pass, Graph *graph, PassContext *context) {
    int count = pass->nested.count, last_change = -1;
    for (int turn = 0; turn <= last_change + count && turn < MAX_ROUNDS * count; turn++)
        if (run_pass(&pass->nested.items[turn % count], graph, context)) last_change = turn;
    return last_change >= 0;
}

// A body is immutable, so the passes edit a copy. Returns the original if they change nothing.
static const Graph *rewritten_body(const Pass *pass, Graph *graph, const Graph *body, PassContext *context) {
    Graph *copy = graph_copy(graph->arena, body);
    bool changed = run_each(&pass->nested, copy, context);
    return graph_status(copy, &graph->error) == JIT_OK && changed ? copy : body;
}

static bool run_inside(const Pass *pass, Graph *graph, PassContext *context) {
    Map rewritten = {0}; // executors that shared a body still do
    bool changed = false;
    EACH_NODE (node, graph) {
        if (!node_is(node, OP_EXECUTOR) || graph->error.status) continue;
        void **body = map_slot(graph->arena, &rewritten, (const void *)&node->body, sizeof(Graph *));
        if (!*body) *body = (void *)rewritten_body(pass, graph, node->body, context);
        changed |= *body != node->body;
        node->body = *body;
    }
    return changed;
}

const Pass fixpoint_pass = {.name = "fixpoint", .run = run_to_fixpoint};
const Pass inside_pass = {.name = "inside", .run = run_inside};
