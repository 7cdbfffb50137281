// Seeded random graphs, with inputs.
//
// One ULP can grow without bound along a graph, and the order of a float sum is the scheduler's to choose. So most
// sums and products here are of small whole numbers, which are exact in any order, and all that follows them can be
// compared bit for bit. The others are *inexact*: their operands are small, and only well-conditioned ops follow them.
#pragma once

#include "lib/graph/graph.h"
#include "test/support/random.h"

typedef enum {
    ELEMENTWISE_GRAPH, // every elementwise op and dtype, at one length from 0 to 200
    STRUCTURED_GRAPH,  // every kind of op, on small tensors
    LARGE_GRAPH,       // the same, on tensors large enough for tiles, segments and threads
    NARROW_GRAPH,      // the same, from a matrix with very many rows or columns and 5 to 16 of the other
    LAYERED_GRAPH,     // the same, on small tensors, between layers that work on windows in another order of axes
} GraphKind;

typedef struct {
    Tensor tensor;
    uint64_t repeated_axes; // along which its elements do not change, so that the stride may be 0
} RandomInput;

typedef struct {
    Graph *graph;
    LIST(RandomInput) inputs;
    bool *is_inexact; // by value id
} RandomGraph;

RandomGraph random_graph(Arena *arena, GraphKind kind, int seed);
Tensor *random_graph_inputs(Arena *arena, const RandomGraph *random);
