// Which values must be known while planning, because a shape depends on their elements.
#pragma once

#include "lib/graph/control.h"

typedef enum {
    NOT_WANTED,
    WISHED,         // it feeds the condition of an `if`, which is decided while planning if that is possible
    DIFFERENTIATED, // it feeds a gradient, which must know the counts of loops; otherwise as WISHED
    NEEDED,
} ValueDemand;

// A body may compute shapes too, so executors are opened first.
const Graph *without_executors(Arena *arena, const Graph *source);

static inline bool reads_only_shape(const Node *node) { return node_is(node, OP_SHAPE) || node_is(node, OP_SIZE); }

// By value id, for a graph without executors. `results` has the demand on each result, or is NULL for none.
ValueDemand *find_demands(Arena *arena, const Graph *graph, const ValueDemand *results);
ValueDemand node_demand(const Node *node, const ValueDemand *demands); // the highest on its outputs

typedef struct {
    ValueDemand *inputs, *results; // of the node, and of each of its bodies
    bool must_be_opened;           // a shape depends on an output, a carried value, the index or a gradient's variable
} ControlDemand;

ControlDemand control_demand(Arena *arena, const Node *node, const ValueDemand *demands);
