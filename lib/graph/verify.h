// The verifier: what must hold of a graph between passes.
#pragma once

#include "lib/graph/graph.h"

// Checks the order of the nodes, both directions of every edge, and that each output has the type that inference
// gives, here and in executors' bodies. A violation is JIT_ERR_INTERNAL.
jit_status graph_verify(Arena *scratch, const Graph *graph, jit_error *error);
