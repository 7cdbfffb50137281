// Prepares a graph of executors so that the planner can do every update_slice in place.
#pragma once

#include "lib/graph/graph.h"

// Reorders the operators and adds copies, until both of these hold for each update_slice(x, update, ...):
// - x comes from an executor or an update_slice, and nothing reads x, or a dynamic slice of it, afterwards.
// - The update is the one output of the executor just before, which does not read x. Nothing else reads the update.
// So x and the result can share a buffer, and that executor can write straight into it.
// The first also holds for each x that a loop carries. There, x may come from control flow or be a carried placeholder.
void arrange_updates(Arena *scratch, Graph *graph);

// Adds an executor that copies the value, before the node `before`.
Value *add_copy(Value *value, Node *before, const Origin *origin);

// By node id, in a graph of executors: whether it depends on no varying input, so that the planner computes it once.
const bool *find_constant_nodes(Arena *arena, const Graph *graph);
