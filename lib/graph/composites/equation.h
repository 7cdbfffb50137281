// An einsum's equation, read against the shapes of its operands.
#pragma once

#include "lib/graph/composites/formula.h"

// A label is a bit of a set. The axes of the ellipsis come first, and then the letters in the order of ASCII.
enum { LABEL_COUNT = 64, MAX_ELLIPSIS = LABEL_COUNT - 2 * 26, MAX_TERMS = 64 };

typedef struct {
    int rank, label[JIT_MAX_RANK];
} Subscripts;

typedef struct {
    Subscripts operands[MAX_TERMS], output;
    Dim size[LABEL_COUNT];
} Equation;

// Every operand's rank is known.
jit_status read_equation(const Node *node, Equation *equation);

static inline uint64_t labels_of(const Subscripts *subscripts) {
    uint64_t labels = 0;
    for (int axis = 0; axis < subscripts->rank; axis++) labels |= bit(subscripts->label[axis]);
    return labels;
}
