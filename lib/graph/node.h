// The two halves of making a node, for the builders in this folder. Between them the node is not yet in the graph, so
// a builder that fails leaves no trace.
#pragma once

#include "lib/graph/graph.h"

// NULL if the graph has failed or an operand is NULL. `inputs` has room for one late tensor per attribute.
Node *node_begin(Graph *graph, const Op *op, Value *const *operands, int operand_count);
// Links the node in, or returns NULL if the graph has failed since.
Node *node_finish(Node *node);
