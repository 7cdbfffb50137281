// How docs/numerics.md measures and bounds the error of the math ops. The tests and `jitfuse check` both go by it.
#pragma once

#include "lib/graph/op.h"

#include <float.h>
#include <math.h>

// From here on a float floor_divide may be 2 ULP off, as in NumPy: two roundings remain.
#define LEAST_ROUNDED_QUOTIENT 0x1p22

// In ULP; 0 for an op that is exact or correctly rounded.
static inline double ulp_bound(OpCode code) {
    static const OpCode approximate[] = {
        OP_RSQRT, OP_EXP2, OP_EXPM1, OP_LOG1P, OP_LOG2, OP_LOG10,   OP_SIN,      OP_COS,       OP_TAN,
        OP_ASIN,  OP_ACOS, OP_ATAN,  OP_SINH,  OP_COSH, OP_TANH,    OP_ASINH,    OP_ACOSH,     OP_ATANH,
        OP_ERF,   OP_POW,  OP_ATAN2, OP_HYPOT, OP_GELU, OP_SIGMOID, OP_SOFTPLUS, OP_LOGADDEXP, OP_GELU_TANH};
    if (code == OP_EXP || code == OP_LOG) return 1.5;
    if (code == OP_SILU || code == OP_MISH) return 5.5;
    for (size_t i = 0; i < sizeof(approximate) / sizeof(approximate[0]); i++)
        if (code == approximate[i]) return 3.5;
    return 0;
}

typedef struct {
    int fraction_bits;
    double smallest_normal, largest;
} FloatFormat;

static inline FloatFormat float_format(jit_dtype dtype) {
    switch (dtype) {
    case JIT_F16: return (FloatFormat){10, 0x1p-14, 65504};
    case JIT_BF16: return (FloatFormat){7, FLT_MIN, 0x1.fep127};
    case JIT_F32: return (FloatFormat){23, FLT_MIN, FLT_MAX};
    default: return (FloatFormat){52, DBL_MIN, DBL_MAX};
    }
}

// Where an op's defining formula cancels or underflows, its error is measured against the larger term.
static inline double ulp_floor(OpCode code, jit_dtype dtype, double x) {
    if (code == OP_LOGADDEXP) return 1;
    if (!isfinite(x)) return 0;
    if (code == OP_GELU || code == OP_GELU_TANH) return fabs(x);
    return code == OP_SILU || code == OP_MISH ? fabs(x) * float_format(dtype).smallest_normal : 0;
}

// Infinite for a wrong NaN, infinity or sign of zero. `x` is the first operand.
static inline double ulp_error(OpCode code, jit_dtype dtype, double x, double actual, long double exact) {
    if (isnan(actual) || isnan(exact)) return isnan(actual) && isnan(exact) ? 0 : INFINITY;
    FloatFormat format = float_format(dtype);
    double floor_size = ulp_floor(code, dtype, x);
    if (actual == 0 && !signbit(actual) != !signbit(exact) && code != OP_GELU && code != OP_LOGADDEXP) return INFINITY;
    if (isinf(exact)) return actual == exact ? 0 : INFINITY;
    long double size = fminl(fmaxl(fabsl(exact), fmax(floor_size, format.smallest_normal)), format.largest);
    long double unit = ldexpl(1, ilogbl(size) - format.fraction_bits);
    if (!isinf(actual)) return (double)(fabsl(actual - exact) / unit);
    long double shortfall = (actual > 0 ? exact : -exact) - format.largest; // infinity is the step after the largest
    return (double)fmaxl(0, 1 - shortfall / unit);
}
