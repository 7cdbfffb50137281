// The attributes of a node, decoded once for inference, the reference and the scheduler. The node has passed
// inference, its first operand's rank is known and none of its attributes is late.
#pragma once

#include "lib/graph/graph.h"

static inline int wrap_axis(int64_t axis, int rank) { return (int)(axis < 0 ? axis + rank : axis); }

// The attribute "axis" as a set: a list, one axis, or every axis if it is absent.
uint64_t reduced_axes(const Node *node);
// The attribute "axis", made non-negative.
int node_axis(const Node *node);
// Axis i of the output is axes[i] of the operand.
void permutation(const Node *node, int *axes);
// For every axis of a static slice, output index i reads start + i * step. The step is 1 where at most one is read.
// It asks for the numbers.
void slice_ranges(const Node *node, int64_t *start, int64_t *step);
// Entry `index` of a window's attributes. Element k of the window at position p is at p * stride + k * dilation.
typedef struct {
    int axis;
    int64_t size, stride, dilation;
} WindowAxis;
WindowAxis window_axis(const Node *node, int index);
// For each axis of a static window's output, the axis of the operand that it walks, and by what step.
void window_walks(const Node *node, int *axes, int64_t *steps);
// The shape that a reduction or a contraction ranges over: that of its operands, broadcast against each other.
Type reduced_domain(const Node *node);
// Operand 1 + j indexes axes[j].
void gathered_axes(const Node *node, int *axes);

// Entry `index` of a slice's attributes, clamped to its axis. The count is JIT_DYNAMIC if the axis's size is unknown.
typedef struct {
    int axis;
    Dim start, count;
    int64_t step;
} SliceRange;
SliceRange slice_range(const Node *node, int index);
// One range for each axis of a static slice.
void slice_ranges_by_axis(const Node *node, SliceRange *ranges);

// What a reduction gives for no elements.
Scalar reduction_identity(OpCode reduction, jit_dtype dtype);
// The elementwise op that scatter_nd combines an old element and its update with; NULL if the update replaces it.
const Op *scatter_combiner(const Node *node);
