// The two halves of making a node, for the builders in this folder. Between them the node is not yet in the graph, so
// a builder that fails leaves no trace.
#pragma once

#include "lib/graph/graph.h"

// NULL if the graph has failed or an operand is NULL. `inputs` has room for one late tensor per attribute.
Node *node_begin(Graph *graph, const Op *op, Value *const *operands, int operand_count);
// Links the node in, or returns NULL if the graph has failed since.
Node *node_finish(Node *node);
// The same, for a node that is known to be sound.
void node_link(Node *node);

// The elements of OP_SIZES: for the `values` that symbols_evaluate gave, or for this request if that is NULL.
Tensor tensor_of_dims(Arena *arena, const Type *type, const Dim *elements, const int64_t *values);
// An attribute of integers in the form that its spec wants.
Attr attr_of_integers(const AttrSpec *spec, const int64_t *integers, int count);
