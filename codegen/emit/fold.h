// Folding the lanes of accumulators into totals.
#pragma once

#include "codegen/emit/emitter.h"

enum { ROWS_FOLDED_TOGETHER = 4 };

// One part, with the parts of `x` combined in pairs.
Vec fold_parts(OpCode op, Vec x);
// Each part of `rows` is one row's accumulator; there are 1, 2 or 4, and no more than lanes. Lane i of the result is
// the total of row i. A row's lanes are combined in halves, in the same order however many rows there are.
Vec fold_lanes(const Emitter *e, OpCode op, Vec rows);
