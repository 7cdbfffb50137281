// The shape of a vectorized nest: the order of its loops, the lanes per vector, and the parts (vectors interleaved per
// step).
#pragma once

#include "jit/schedule/nest/scheduler.h"

// The lanes whose order of summation a row has, whichever loop is the vector loop.
int row_lanes(const Target *target, const Nest *nest);
// Whether the loop is a row, and the lanes hold different rows.
static inline bool is_row_across_lanes(const Nest *nest, int loop) {
    int vector = nest_loop_with_role(nest, LOOP_VECTOR);
    return nest_row_loops(nest) & bit(loop) && vector != NONE && !nest->loops[vector].is_reduced;
}

// Makes `vector`, which may be NONE, the vector loop, and orders the other loops by decreasing stride, so that memory
// is traversed in order.
void order_loops(Nest *nest, int vector);
void choose_vector_shape(const Target *target, Nest *nest);
