// The vocabulary in which vector math is written. Floats here are f32 or f64.
// C evaluates arguments in any order, so only one argument of a call may emit instructions; constants emit none.
#pragma once

#include "codegen/vec.h"

#include <math.h>

static inline bool is_float(Vec x) { return dtype_in(x.dtype, FLOATS); }
static inline bool is_signed(Vec x) { return dtype_in(x.dtype, SIGNED_INTEGERS); }
static inline int bit_width(Vec x) { return 8 * dtype_size(x.dtype); }
static inline double by_precision(Vec x, double f32, double f64) { return x.dtype == JIT_F32 ? f32 : f64; }
static inline int fraction_bits(Vec x) { return x.dtype == JIT_F32 ? 23 : 52; }
static inline int exponent_bias(Vec x) { return x.dtype == JIT_F32 ? 127 : 1023; }

// Constants of the dtype and size of `like`.
static inline Vec splat(Vec like, double value) {
    Scalar scalar = is_float(like) ? (Scalar){.f = value} : (Scalar){.i = (int64_t)value};
    return vec_constant(like.module, like.dtype, like.lanes, like.parts, scalar);
}
static inline Vec splat_bits(Vec like, uint64_t bits) {
    return vec_constant(like.module, like.dtype, like.lanes, like.parts, (Scalar){.u = bits});
}

// A float as the signed integer of its size, and back.
static inline Vec bits_of(Vec x) {
    return vec_cast(LLVMBitCast, x, bit_width(x) == 64 ? JIT_I64 : bit_width(x) == 32 ? JIT_I32 : JIT_I16);
}
static inline Vec from_bits(Vec bits, Vec like) { return vec_cast(LLVMBitCast, bits, like.dtype); }

// These take floats and integers.
static inline Vec add(Vec x, Vec y) { return vec_binary(is_float(x) ? LLVMFAdd : LLVMAdd, x, y); }
static inline Vec sub(Vec x, Vec y) { return vec_binary(is_float(x) ? LLVMFSub : LLVMSub, x, y); }
static inline Vec mul(Vec x, Vec y) { return vec_binary(is_float(x) ? LLVMFMul : LLVMMul, x, y); }
static inline Vec compare(LLVMRealPredicate floats, LLVMIntPredicate signeds, LLVMIntPredicate others, Vec x, Vec y) {
    return is_float(x) ? vec_compare_floats(floats, x, y) : vec_compare_integers(is_signed(x) ? signeds : others, x, y);
}
static inline Vec equal(Vec x, Vec y) { return compare(LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ, x, y); }
static inline Vec unequal(Vec x, Vec y) { return compare(LLVMRealUNE, LLVMIntNE, LLVMIntNE, x, y); }
static inline Vec less(Vec x, Vec y) { return compare(LLVMRealOLT, LLVMIntSLT, LLVMIntULT, x, y); }
static inline Vec less_equal(Vec x, Vec y) { return compare(LLVMRealOLE, LLVMIntSLE, LLVMIntULE, x, y); }
static inline Vec below(Vec x, double bound) { return less(x, splat(x, bound)); }
static inline Vec above(Vec x, double bound) { return less(splat(x, bound), x); }
static inline Vec is_zero(Vec x) { return equal(x, splat(x, 0)); }
static inline Vec where(Vec condition, Vec x, Vec y) { return vec_select(condition, x, y); }
// Both give y if either is NaN, as x86's instructions do.
static inline Vec smaller(Vec x, Vec y) { return where(less(x, y), x, y); }
static inline Vec larger(Vec x, Vec y) { return where(less(y, x), x, y); }
Vec negate(Vec x);

// Integers and bools.
static inline Vec bit_and(Vec x, Vec y) { return vec_binary(LLVMAnd, x, y); }
static inline Vec bit_or(Vec x, Vec y) { return vec_binary(LLVMOr, x, y); }
static inline Vec bit_xor(Vec x, Vec y) { return vec_binary(LLVMXor, x, y); }
static inline Vec bit_not(Vec x) { return bit_xor(x, splat_bits(x, x.dtype == JIT_BOOL ? 1 : UINT64_MAX)); }
static inline Vec keep_bits(Vec x, uint64_t mask) { return bit_and(x, splat_bits(x, mask)); }
static inline Vec shift_left(Vec x, int count) { return vec_binary(LLVMShl, x, splat(x, count)); }
static inline Vec shift_right(Vec x, int count) { return vec_binary(LLVMLShr, x, splat(x, count)); } // zeros come in

// Floats.
// x, behind a fence that emits nothing and that LLVM's rewrites cannot see through.
static inline Vec opaque(Vec x) { return vec_intrinsic("llvm.arithmetic.fence", &x, 1); }
// Where it can prove both operands 0, LLVM 19 to 22 takes the quotient's bits for 0 too.
static inline Vec divide(Vec x, Vec y) { return opaque(vec_binary(LLVMFDiv, x, y)); }
static inline Vec add_constant(Vec x, double c) { return add(x, splat(x, c)); }
static inline Vec times(Vec x, double c) { return mul(x, splat(x, c)); }
static inline Vec magnitude(Vec x) { return vec_intrinsic("llvm.fabs", &x, 1); }
static inline Vec square_root(Vec x) { return vec_intrinsic("llvm.sqrt", &x, 1); }
static inline Vec with_sign_of(Vec x, Vec sign) { return vec_intrinsic("llvm.copysign", (Vec[]){x, sign}, 2); }
static inline Vec is_nan(Vec x) { return vec_compare_floats(LLVMRealUNO, x, x); }
static inline Vec is_infinite(Vec x) { return equal(magnitude(x), splat(x, INFINITY)); }
static inline Vec sign_bit(Vec x) { return keep_bits(bits_of(x), (uint64_t)1 << (bit_width(x) - 1)); }
// x with the bits of `sign` flipped.
static inline Vec flip_sign(Vec x, Vec sign) { return from_bits(bit_xor(bits_of(x), sign), x); }
// One instruction each. NaN passes through; which zero comes out of a tie is not defined.
Vec at_least(Vec x, double low);
Vec at_most(Vec x, double high);
static inline Vec clamp(Vec x, double low, double high) { return at_most(at_least(x, low), high); }
// x y + z, rounded once where the target has FMA and twice elsewhere.
Vec mul_add(Vec x, Vec y, Vec z);
// x y - near in f64, where `near` is close to the product, with no rounding before they cancel.
Vec product_minus(Vec x, Vec y, Vec near);

// A number with up to twice the precision, as the sum of two.
typedef struct {
    Vec high, low;
} Twofold;

// Exact, if x is 0 or y is no larger.
static inline Twofold twofold_sum(Vec x, Vec y) {
    Vec high = add(x, y);
    return (Twofold){high, add(sub(x, high), y)};
}

// An instruction of AVX-512 that LLVM has no generic form for, such as "scalef", with its immediate if it takes one.
Vec avx512_binary(const char *instruction, Vec x, Vec y, const int *immediate);

// Adding this rounds a small float to an integer, which appears in the low bits of the sum.
static inline double rounding_shift(Vec x) { return ldexp(1.5, fraction_bits(x)); }

// The coefficients of a polynomial, or the pieces of a constant, for each precision.
typedef struct {
    int count;
    double at[20];
} Terms;
typedef struct {
    Terms f32, f64;
} Series;

static inline const Terms *terms_for(Vec x, const Series *series) {
    return x.dtype == JIT_F32 ? &series->f32 : &series->f64;
}

// scale P(x). The scale goes into the coefficients, so it is free, and exact if it is a power of two.
Vec scaled_polynomial(Vec x, const Series *series, double scale);
static inline Vec polynomial(Vec x, const Series *series) { return scaled_polynomial(x, series, 1); }
// s + s^3 P(s^2)
Vec odd_polynomial(Vec s, const Series *series);
// x - n c, where c is the sum of the pieces: the largest goes first, and cancels exactly.
Vec subtract_multiple(Vec x, Vec n, const Series *pieces);
