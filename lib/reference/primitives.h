// The primitives on whole tensors, for the interpreter.
#pragma once

#include "lib/graph/graph.h"

// A static node, its operands, and the output to fill.
typedef struct {
    const Node *node;
    const Tensor *inputs, *output;
    Arena *scratch;
    jit_error *error;
} Evaluation;

typedef jit_status Primitive(const Evaluation *e);

Primitive evaluate_elementwise, evaluate_reduction, evaluate_scan, evaluate_contraction;
Primitive evaluate_view, evaluate_iota, evaluate_concat, evaluate_gather, evaluate_scatter, evaluate_at_offsets;

// Walks a shape in row-major order and keeps the offset of an operand's element, with no division.
// After the last position it is back at the first.
typedef struct {
    int64_t offset;
    int rank;
    struct {
        int64_t index, size, stride;
    } axes[JIT_MAX_RANK];
} Cursor;

// Over the given axes of `shape`, for a row-major operand that broadcasts to it.
Cursor cursor_over(const Type *shape, uint64_t axes, const Type *operand);
#define EVERY_AXIS UINT64_MAX

// Returns the current offset and moves on.
static inline int64_t cursor_next(Cursor *cursor) {
    int64_t offset = cursor->offset;
    for (int axis = cursor->rank - 1; axis >= 0; axis--) {
        cursor->offset += cursor->axes[axis].stride;
        if (++cursor->axes[axis].index < cursor->axes[axis].size) break;
        cursor->offset -= cursor->axes[axis].stride * cursor->axes[axis].size;
        cursor->axes[axis].index = 0;
    }
    return offset;
}
