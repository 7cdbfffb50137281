// Chooses a nest's vector loop and its vector shape: the lanes per vector, and the parts (vectors interleaved per
// step).
#pragma once

#include "jit/schedule/nest/scheduler.h"

enum {
    MAX_TINY_EXTENT = MAX_SMALL_STRIDE,
    MAX_NARROW_EXTENT = 16,
    MANY_ROWS = 1 << 13, // this many rows justify compiling code for one row length
    ROW_PARTS = 4,       // vectors interleaved in a row reduction; this fixes the order of summation
    LEAST_REUSE = 16,    // how often a value must be reused to get a nest of its own
};

// Returns the loop whose vectorization makes the memory accesses cheapest, or NONE.
int cheapest_loop(const Nest *nest);
// What an expression costs for one vector along `loop`, in vector instructions.
int expr_cost(const Nest *nest, const Expr *expr, int loop);
int64_t nest_cost(const Nest *nest); // of all its expressions, if memory were contiguous
// Picks the vector loop, and orders the other loops by decreasing stride, so that memory is traversed in order.
void order_loops(Nest *nest);
void choose_vector_shape(const Target *target, Nest *nest);
