// The math ops in long double, from the C library. The interpreter's versions round to double, which would blur the
// error of an f64 kernel by half a ULP.
#pragma once

#include "lib/graph/op.h"

typedef struct {
    long double (*unary)(long double);
    long double (*binary)(long double, long double);
} Exact;

extern const Exact exact_ops[OP_COUNT]; // zeroed for the other ops
