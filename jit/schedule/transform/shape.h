// The shape of a vectorized nest: the order of its loops, the lanes per vector, and the parts (vectors interleaved per
// step).
#pragma once

#include "jit/schedule/nest/scheduler.h"

enum { ROW_PARTS = 4 }; // A numerical rule: the vectors interleaved in a row reduction fix its order of summation.

// Makes `vector`, which may be NONE, the vector loop, and orders the other loops by decreasing stride, so that memory
// is traversed in order.
void order_loops(Nest *nest, int vector);
void choose_vector_shape(const Target *target, Nest *nest);
