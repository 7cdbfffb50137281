// From a graph with unknown dims to a static one, for the inputs of one call and all others that pass the same guards.
#pragma once

#include "lib/graph/graph.h"

// Checks one type for each parameter against what it declares: the dtype, the rank, each size, and that dims of one
// name are equal. Errors name the input, the dim and both sizes.
jit_status graph_check_inputs(Arena *scratch, const Graph *graph, const Tensor *inputs, jit_error *error);

// For each parameter, whether its elements, and not only its shape, decide some shape. Those are part of a plan's key.
bool *graph_deciding_parameters(Arena *arena, const Graph *graph);

// Whether the elements of such an input are dims, so that one specialized graph serves many values of it. An element
// that cannot be a size of 2 or more stays a number.
bool elements_become_symbols(const Type *type);
bool element_becomes_symbol(int64_t element);

// Checks the inputs, then copies `graph` with their types. In the copy every type is static, no attribute is late,
// executors are inlined, gradients are spelled out, and `shape`, `size` and all that fed a late attribute are constants
// or sizes, some of them unused. The bodies of control flow are specialized too, and no loop has stacked results. The
// parameters and results stay as they are, in order. `data` is read, row-major, only of deciding inputs, and is not
// kept; `blob` is never read.
//
// If `symbols` is not NULL, each dim that the graph leaves open becomes one of them. They are evaluated on the sizes of
// all the inputs, one after another, each followed by the input's elements if those become symbols.
jit_status graph_specialize(Arena *arena, const Graph *graph, const Tensor *inputs, Symbols *symbols,
                            Graph **specialized, jit_error *error);
