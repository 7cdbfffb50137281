// Choosing a nest's vector loop, and the shape of its vectors.
#pragma once

#include "jit/schedule/nest/scheduler.h"

enum {
    MAX_TINY_EXTENT = MAX_SMALL_STRIDE,
    MAX_NARROW_EXTENT = 16,
    MANY_ROWS = 1 << 13, // they repay code that serves only a few row lengths
    ROW_PARTS = 4,       // of a reduction along the lanes; it decides the order of a sum
    LEAST_REUSE = 16,    // of elements that are worth a nest of their own
};
enum { BLOCK_ROWS = 6 }; // of a contraction: with 2 or 4 vectors a row, its sums fill three quarters of the registers

// The loop along which memory is cheapest to reach, or NONE.
int cheapest_loop(const Nest *nest);
// What an expression costs for one vector along `loop`, in vector instructions.
int expr_cost(const Nest *nest, const Expr *expr, int loop);
int64_t nest_cost(const Nest *nest); // of all its expressions, if memory were contiguous
// Picks the vector loop, and puts the loops in the order of memory.
void order_loops(Nest *nest);
void choose_vector_shape(const Target *target, Nest *nest);
