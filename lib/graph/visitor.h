// A walk from a graph's outputs that reaches each live node once, after all of its inputs.
#pragma once

#include "lib/graph/graph.h"

// Any callback may be NULL. None may edit the graph.
typedef struct {
    void (*parameter)(void *state, Node *node);
    void (*constant)(void *state, Node *node);
    void (*operation)(void *state, Node *node); // executors too, but not results
    void *state;
    bool enters_executors; // walks each distinct body once, just before the first executor that owns it
} Visitor;

// A node's deepest input is walked first, so few values wait for their users. Nodes with effects count as outputs and
// keep their order.
void visit_graph(Arena *scratch, const Graph *graph, const Visitor *visitor);

// Whether the node may call the host, which may do more than compute outputs.
bool node_has_effects(const Node *node);
