// What each elementwise op means on one element: the `reference` column of ops.def. Only op.c includes this file.
//
// A result is rounded, or wrapped, to its dtype by whoever stores it. A double has more than twice the bits of any
// narrower float, so + - * / and sqrt in double, rounded again, are exactly IEEE in that float.
#pragma once

#include "lib/graph/dtype.h"

#include <tgmath.h>

#undef I

// Defines scalar_<op> from an expression of the operands x[0], x[1], ... and `dtype`.
#define SCALAR(op, ...)                                                                                                \
    static Scalar scalar_##op(const Scalar *x, __attribute__((unused)) jit_dtype dtype) { return __VA_ARGS__; }
#define EXACT(op, formula) SCALAR(op, (Scalar){.f = (formula)})
#define BITS(op, formula) SCALAR(op, (Scalar){.u = (formula)})
#define NUMERIC(op, real, integer)                                                                                     \
    SCALAR(op, dtype_in(dtype, FLOATS) ? (Scalar){.f = (real)} : (Scalar){.u = (integer)})
#define COMPARISON(op, relation)                                                                                       \
    BITS(op, dtype_in(dtype, FLOATS)            ? x[0].f relation x[1].f                                               \
             : dtype_in(dtype, SIGNED_INTEGERS) ? x[0].i relation x[1].i                                               \
                                                : x[0].u relation x[1].u)

// A formula of `a` and `b`, evaluated with more bits than the dtype has.
#define EVALUATE(T, formula, count)                                                                                    \
    {                                                                                                                  \
        __attribute__((unused)) T a = x[0].f, b = x[(count) - 1].f;                                                    \
        return (Scalar){.f = (double)(formula)};                                                                       \
    }
#define PRECISE(op, count, formula)                                                                                    \
    static Scalar scalar_##op(const Scalar *x, jit_dtype dtype) {                                                      \
        if (dtype == JIT_F64) EVALUATE(long double, formula, count)                                                    \
        EVALUATE(double, formula, count)                                                                               \
    }
#define LIBM(op) PRECISE(op, 1, op(a))

// ---- Integers

static bool is_negative(Scalar x, jit_dtype dtype) { return dtype_in(dtype, SIGNED_INTEGERS) && x.i < 0; }

static uint64_t truncated_quotient(const Scalar *x, jit_dtype dtype) {
    if (!x[1].u) return 0;
    if (!dtype_in(dtype, SIGNED_INTEGERS)) return x[0].u / x[1].u;
    return x[1].i == -1 ? -x[0].u : (uint64_t)(x[0].i / x[1].i);
}

static uint64_t floored_quotient(const Scalar *x, jit_dtype dtype) {
    uint64_t quotient = truncated_quotient(x, dtype);
    return quotient - (x[1].u && quotient * x[1].u != x[0].u && is_negative(x[0], dtype) != is_negative(x[1], dtype));
}

static uint64_t left_over(const Scalar *x, uint64_t quotient) { return x[1].u ? x[0].u - quotient * x[1].u : 0; }

static uint64_t integer_power(const Scalar *x, jit_dtype dtype) {
    if (is_negative(x[1], dtype) && x[0].i != 1 && x[0].i != -1) return 0;
    uint64_t power = 1;
    for (uint64_t base = x[0].u, exponent = x[1].u; exponent; base *= base, exponent >>= 1)
        if (exponent & 1) power *= base;
    return power;
}

static uint64_t shifted_right(const Scalar *x, jit_dtype dtype) {
    uint64_t sign = is_negative(x[0], dtype) ? UINT64_MAX : 0;
    return sign ^ (x[1].u < 64 ? (x[0].u ^ sign) >> x[1].u : 0);
}

// ---- Floats

static double floored_remainder(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0) return copysign(0.0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

// Python's rule: floor(a / b) would be one too high when the quotient rounds up to an integer.
static double floored_ratio(double a, double b) {
    if (b == 0) return a / b;
    double rest = fmod(a, b), quotient = round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign(0.0, a / b) : quotient;
}

// IEEE 754's maximum: NaN wins, and -0 is below 0.
static double larger(double a, double b) { return isnan(a) || a > b || (a == b && signbit(b)) ? a : b; }

// For a narrow float the product is exact, and rounding the sum to odd makes the later rounding the only one.
static double fused_multiply_add(const Scalar *x, jit_dtype dtype) {
    if (dtype == JIT_F64) return fma(x[0].f, x[1].f, x[2].f);
    double product = x[0].f * x[1].f;
    Scalar sum = {.f = product + x[2].f};
    double addend = sum.f - product, lost = (product - (sum.f - addend)) + (x[2].f - addend);
    return isfinite(sum.f) && lost != 0 && !(sum.u & 1) ? nextafter(sum.f, lost * INFINITY) : sum.f;
}

// Floats of one sign are ordered as their bits are.
static Scalar scalar_nextafter(const Scalar *x, jit_dtype dtype) {
    double from = x[0].f, to = x[1].f;
    if (isnan(from) || isnan(to) || from == to) return isnan(from) ? x[0] : x[1];
    uint64_t bits = 0;
    scalar_store(dtype, &bits, (Scalar){.f = from == 0 ? copysign(0.0, to) : from});
    bits += from == 0 || (to > from) == (from > 0) ? 1 : UINT64_MAX;
    return scalar_load(dtype, &bits);
}

#define LOGISTIC(t) ((t) < 0 ? exp(t) / (1 + exp(t)) : 1 / (1 + exp(-(t))))
#define LOG_ONE_PLUS_EXP(t) ((t) > 0 ? (t) + log1p(exp(-(t))) : log1p(exp(t)))
// a times a gate that vanishes faster than a grows.
#define GATED(gate) (a == -INFINITY ? -0.0 : a * (gate))
#define AS_A(constant) ((__typeof__(a))(constant))

// clang-format off
SCALAR(identity, x[0])
SCALAR(where, x[0].u ? x[1] : x[2])
NUMERIC(abs, fabs(x[0].f), is_negative(x[0], dtype) ? -x[0].u : x[0].u)
NUMERIC(negative, -x[0].f, -x[0].u)
NUMERIC(sign, x[0].f > 0 ? 1 : x[0].f < 0 ? -1 : x[0].f, is_negative(x[0], dtype) ? UINT64_MAX : x[0].u != 0)
NUMERIC(relu, larger(x[0].f, 0), is_negative(x[0], dtype) ? 0 : x[0].u)
NUMERIC(add, x[0].f + x[1].f, x[0].u + x[1].u)
NUMERIC(subtract, x[0].f - x[1].f, x[0].u - x[1].u)
NUMERIC(multiply, x[0].f * x[1].f, x[0].u * x[1].u)
NUMERIC(floor_divide, floored_ratio(x[0].f, x[1].f), floored_quotient(x, dtype))
NUMERIC(remainder, floored_remainder(x[0].f, x[1].f), left_over(x, floored_quotient(x, dtype)))
NUMERIC(fmod, fmod(x[0].f, x[1].f), left_over(x, truncated_quotient(x, dtype)))

COMPARISON(equal, ==)
COMPARISON(not_equal, !=)
COMPARISON(less, <)
COMPARISON(less_equal, <=)
COMPARISON(greater, >)
COMPARISON(greater_equal, >=)
NUMERIC(maximum, larger(x[0].f, x[1].f), x[scalar_less(x, dtype).u].u)
NUMERIC(minimum, -larger(-x[0].f, -x[1].f), x[scalar_greater(x, dtype).u].u)

EXACT(divide, x[0].f / x[1].f)
EXACT(reciprocal, 1 / x[0].f)
EXACT(sqrt, sqrt(x[0].f))
EXACT(fma, fused_multiply_add(x, dtype))
EXACT(floor, floor(x[0].f))
EXACT(ceil, ceil(x[0].f))
EXACT(round, roundeven(x[0].f))
EXACT(trunc, trunc(x[0].f))
EXACT(copysign, copysign(x[0].f, x[1].f))

BITS(isnan, isnan(x[0].f) != 0)
BITS(isinf, isinf(x[0].f) != 0)
BITS(isfinite, isfinite(x[0].f) != 0)
BITS(signbit, signbit(x[0].f) != 0)
BITS(trunc_divide, truncated_quotient(x, dtype))
BITS(logical_not, !x[0].u)
BITS(logical_and, x[0].u && x[1].u)
BITS(logical_or, x[0].u || x[1].u)
BITS(logical_xor, x[0].u != x[1].u)
BITS(bitwise_invert, dtype == JIT_BOOL ? !x[0].u : ~x[0].u)
BITS(bitwise_and, x[0].u & x[1].u)
BITS(bitwise_or, x[0].u | x[1].u)
BITS(bitwise_xor, x[0].u ^ x[1].u)
BITS(bitwise_left_shift, x[1].u < 64 ? x[0].u << x[1].u : 0)
BITS(bitwise_right_shift, shifted_right(x, dtype))

LIBM(exp) LIBM(exp2) LIBM(expm1) LIBM(log) LIBM(log1p) LIBM(log2) LIBM(log10) LIBM(erf)
LIBM(sin) LIBM(cos) LIBM(tan) LIBM(asin) LIBM(acos) LIBM(atan)
LIBM(sinh) LIBM(cosh) LIBM(tanh) LIBM(asinh) LIBM(acosh) LIBM(atanh)
PRECISE(rsqrt, 1, 1 / sqrt(a))
PRECISE(sigmoid, 1, LOGISTIC(a))
PRECISE(silu, 1, GATED(LOGISTIC(a)))
PRECISE(softplus, 1, LOG_ONE_PLUS_EXP(a))
PRECISE(gelu, 1, GATED(erfc(-a * AS_A(M_SQRT1_2l)) / 2))
PRECISE(gelu_tanh, 1, GATED(LOGISTIC(AS_A(M_SQRT2l * M_2_SQRTPIl) * (a + AS_A(0.044715L) * a * a * a))))
PRECISE(mish, 1, GATED(tanh(LOG_ONE_PLUS_EXP(a))))
PRECISE(atan2, 2, atan2(a, b))
PRECISE(hypot, 2, hypot(a, b))
PRECISE(logaddexp, 2, a == b ? a + AS_A(M_LN2l) : fmax(a, b) + log1p(exp(-fabs(a - b))))
PRECISE(real_power, 2, isinf(a) ? pow((double)a, (double)b) : pow(a, b)) // glibc's powl(-inf, -2^63) is inf
NUMERIC(pow, scalar_real_power(x, dtype).f, integer_power(x, dtype))
    // clang-format on
