// `gradient`: the operator that stands for a derivative until shapes are known, since the rules need them.
//
//     gradient(values...)   The body takes the values and returns one float. The outputs are its gradients with respect
//                           to the first `variables` of them, and then that float.
//
// Specializing replaces it by the nodes of the body and those of the way back, so no pass ever sees one that is static.
#pragma once

#include "lib/graph/graph.h"

// Adds the operator for y as a function of `variables`. Its body is a copy of the nodes that lead from them to y.
Node *graph_add_gradient(Graph *graph, Value *y, ValueList variables);

// Finishes replacing `node`. Its specialized body has just been added to the graph, from the new `variables` to y.
void graph_add_way_back(const Node *node, ValueList variables, Value *y, Value **outputs);
