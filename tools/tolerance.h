// How far a right result may lie from the reference's, or a fused result from an unfused one.
// Each function answers as `difference` does: NULL if the results agree.
#pragma once

#include "lib/graph/graph.h"

// One output of an operator, against what the reference makes of the same inputs.
const char *op_difference(Arena *arena, const Node *node, const Tensor *inputs, int output, const Tensor *actual,
                          const Tensor *expected);
// One output of a graph.
const char *fusion_difference(Arena *arena, const Graph *graph, const Tensor *inputs, int output, const Tensor *fused,
                              const Tensor *unfused);
