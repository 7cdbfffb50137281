// An *adjoint* is what is known so far of the gradient of one value: the sum of the shares that its uses send back.
// Some kinds of share are set aside until all have come, since they can then be combined in less work than by adding.
#pragma once

#include "lib/graph/graph.h"

typedef struct Adjoint Adjoint;

Adjoint *adjoint_create(Arena *scratch, const Value *of);
bool adjoint_is_empty(const Adjoint *adjoint);
// Builds the sum. NULL, as a result or as an adjoint, stands for zeros.
Value *total_of(Adjoint *adjoint);

// A share may be NULL. It is summed over the axes along which the value was broadcast, and is then broadcast and
// rounded to the value's type.
void add_share(Adjoint *adjoint, Value *share);
// A share that is zero outside a range of one axis. Pieces that do not overlap are joined rather than padded and added.
void add_piece(Adjoint *adjoint, int axis, Dim start, Value *piece);
// The contraction of two values of one rank, which keeps its axes. Those of a weight that many steps use become one.
void add_product(Adjoint *adjoint, Value *left, Value *right, uint64_t axes);
// Takes away the sum so far, or gives zeros. A rule adds to a few of its elements in place and returns it as its share,
// so that reading one row of a table costs one row.
Value *take_total(Adjoint *adjoint);

Value *zeros_like(const Value *x);
