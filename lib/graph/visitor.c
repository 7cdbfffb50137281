#include "lib/graph/visitor.h"

#include "lib/base/map.h"
#include "lib/graph/control.h"

typedef struct {
    Node *node;
    int next_input;
} Visit;

typedef struct {
    Arena *arena;
    const Visitor *visitor;
    Map *entered; // bodies
    int *deepest; // by node id: the index of the input with the longest path behind it
    bool *seen;   // by node id
    LIST(Visit) stack;
} GraphWalk;

static void walk_graph(Arena *arena, const Graph *graph, const Visitor *visitor, Map *entered);

bool node_has_effects(const Node *node) {
    if (node_is_control(node)) return node->control->has_effects;
    if (node_is(node, OP_EXECUTOR))
        EACH_NODE (inner, node->body)
            if (inner->op->fuses_as == OPAQUE || body_count(inner)) return true;
    return node->op->fuses_as == OPAQUE;
}

static int *find_deepest_inputs(Arena *arena, const Graph *graph) {
    int *depth = NEW(arena, int, graph->node_ids), *deepest = NEW(arena, int, graph->node_ids);
    EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++) {
            int through = depth[node_input(node, i)->producer->id] + 1;
            if (through <= depth[node->id]) continue;
            depth[node->id] = through;
            deepest[node->id] = i;
        }
    return deepest;
}

static void enter_body(GraphWalk *walk, const Graph *body) {
    void **slot = map_slot(walk->arena, walk->entered, (const void *)&body, sizeof(Graph *));
    if (*slot) return;
    *slot = walk;
    walk_graph(walk->arena, body, walk->visitor, walk->entered);
}

static void call_back(GraphWalk *walk, Node *node) {
    const Visitor *visitor = walk->visitor;
    if (visitor->enters_executors && node_is(node, OP_EXECUTOR)) enter_body(walk, node->body);
    void (*callback)(void *, Node *) = node_is(node, OP_PARAMETER) ? visitor->parameter
                                       : node_holds_elements(node) ? visitor->constant
                                                                   : visitor->operation;
    if (callback) callback(visitor->state, node);
}

static void reach(GraphWalk *walk, Node *node) {
    if (walk->seen[node->id]) return;
    walk->seen[node->id] = true;
    PUSH(walk->arena, &walk->stack, (Visit){node, node->input_count ? -1 : 0});
}

static void walk_from(GraphWalk *walk, Node *root) {
    reach(walk, root);
    while (walk->stack.count) {
        Visit *top = &walk->stack.items[walk->stack.count - 1];
        Node *node = top->node;
        int index = top->next_input++;
        if (index < node->input_count) {
            reach(walk, node_input(node, index < 0 ? walk->deepest[node->id] : index)->producer);
        } else {
            walk->stack.count--;
            call_back(walk, node);
        }
    }
}

static void walk_graph(Arena *arena, const Graph *graph, const Visitor *visitor, Map *entered) {
    GraphWalk walk = {arena, visitor, entered, find_deepest_inputs(arena, graph), NEW(arena, bool, graph->node_ids),
                      {0}};
    bool *is_output = NEW(arena, bool, graph->node_ids);
    EACH (result, graph->results) is_output[node_input(*result, 0)->producer->id] = true;
    // Outputs are taken in the graph's order: one that branches off early then does not keep its input waiting.
    EACH_NODE (node, graph)
        if (is_output[node->id] || node_has_effects(node)) walk_from(&walk, node);
}

void visit_graph(Arena *scratch, const Graph *graph, const Visitor *visitor) {
    Map entered = {0};
    walk_graph(scratch, graph, visitor, &entered);
}
