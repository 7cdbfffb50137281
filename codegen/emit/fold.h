// Folding the lanes of accumulators into totals.
#pragma once

#include "codegen/emit/emitter.h"

// The parts of `x` are combined in pairs, and then with `total`, which has one part.
Vec fold_parts(OpCode op, Vec total, Vec x);
// The total of one part, in every lane. Lanes are combined in halves.
Vec fold_lanes(const Emitter *e, OpCode op, Vec x);
// The running totals of the lanes of `terms`, which has one part, added in order. `total` starts and ends in every
// lane.
Vec scan_lanes(const Emitter *e, OpCode op, Vec *total, Vec terms);
