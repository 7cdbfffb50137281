// The ops that take an instruction or a few.
#include "codegen/math/emitters.h"

Vec emit_identity(Vec x) { return x; }
Vec emit_negative(Vec x) { return negate(x); }
Vec emit_add(Vec x, Vec y) { return add(x, y); }
Vec emit_subtract(Vec x, Vec y) { return sub(x, y); }
Vec emit_multiply(Vec x, Vec y) { return mul(x, y); }
Vec emit_divide(Vec x, Vec y) { return divide(x, y); }
Vec emit_reciprocal(Vec x) { return divide(splat(x, 1), x); }
Vec emit_sqrt(Vec x) { return square_root(x); }
Vec emit_rsqrt(Vec x) { return emit_reciprocal(square_root(x)); }
Vec emit_floor(Vec x) { return vec_intrinsic("llvm.floor", &x, 1); }
Vec emit_ceil(Vec x) { return vec_intrinsic("llvm.ceil", &x, 1); }
Vec emit_round(Vec x) { return vec_intrinsic("llvm.roundeven", &x, 1); }
Vec emit_trunc(Vec x) { return vec_intrinsic("llvm.trunc", &x, 1); }
Vec emit_copysign(Vec x, Vec y) { return with_sign_of(x, y); }

Vec emit_abs(Vec x) {
    if (is_float(x)) return magnitude(x);
    return is_signed(x) ? larger(x, negate(x)) : x;
}

Vec emit_sign(Vec x) {
    Vec unless_negative = where(above(x, 0), splat(x, 1), x);
    return where(below(x, 0), splat(x, -1), unless_negative);
}

// Receives f16 and bf16 operands unconverted. Their product is exact in f64. So is the sum, unless z is so small that
// only its sign matters, to break a tie. In that case z is scaled up until it affects the f64 sum.
Vec emit_fma(Vec x, Vec y, Vec z) {
    if (!dtype_in(x.dtype, HALVES)) return vec_intrinsic("llvm.fma", (Vec[]){x, y, z}, 3);
    Vec factor = emit_astype(x, JIT_F64);
    Vec product = mul(factor, emit_astype(y, JIT_F64));
    Vec addend = emit_astype(z, JIT_F64);
    Vec visible = at_most(times(magnitude(product), 0x1p-40), 0x1p300);
    Vec size = larger(visible, magnitude(addend));
    return add(product, mul(size, emit_sign(addend)));
}

// Floats follow IEEE 754's maximum and minimum: NaN wins, and -0 is less than +0. NEON has these instructions. x86's
// give their second operand for a NaN or a tie, so there we ask in both orders and combine the bits of the answers.

static bool is_nonzero_constant(Vec x, double *value) { return vec_is_float_constant(x, value) && fabs(*value) > 0; }

static bool is_positive_zero(Vec x) {
    double value = 0;
    return vec_is_float_constant(x, &value) && value == 0 && !signbit(value);
}

enum { RANGE_MINIMUM = 4, RANGE_MAXIMUM = 5 }; // with the sign of the operand that is chosen

// AVX-512's range instruction orders the zeros, but passes over a NaN.
static Vec range_or_nan(int kind, Vec x, Vec y) {
    Vec are_numbers = vec_compare_floats(LLVMRealORD, x, y);
    Vec extreme = avx512_binary("range", x, y, &kind);
    return where(are_numbers, extreme, splat(x, NAN));
}

// Clamping to a constant is one instruction, unless LLVM sees a multiplication after a bound of 1 and splits it into a
// compare and a blend.
static Vec x86_maximum(Vec x, Vec y) {
    double bound = 0;
    if (is_nonzero_constant(y, &bound)) return opaque(at_least(x, bound));
    if (is_positive_zero(y)) return where(less_equal(x, y), y, x);
    if (x.module->target->isa == ISA_AVX512) return range_or_nan(RANGE_MAXIMUM, x, y);
    Vec first = bits_of(larger(x, y));
    Vec second = bits_of(larger(y, x));
    Vec either = from_bits(bit_or(first, second), x);
    return sub(either, from_bits(bit_xor(first, second), x)); // for unlike zeros, -0 - -0 = +0
}

static Vec x86_minimum(Vec x, Vec y) {
    double bound = 0;
    if (is_nonzero_constant(y, &bound)) return opaque(at_most(x, bound));
    if (x.module->target->isa == ISA_AVX512) return range_or_nan(RANGE_MINIMUM, x, y);
    Vec first = bits_of(smaller(x, y));
    return from_bits(bit_or(first, bits_of(smaller(y, x))), x);
}

static Vec float_extreme(const char *intrinsic, Binary *on_x86, Vec x, Vec y) {
    if (x.module->target->isa == ISA_NEON) return vec_intrinsic(intrinsic, (Vec[]){x, y}, 2);
    return LLVMIsConstant(x.part[0]) ? on_x86(y, x) : on_x86(x, y);
}

Vec emit_maximum(Vec x, Vec y) { return is_float(x) ? float_extreme("llvm.maximum", x86_maximum, x, y) : larger(x, y); }

Vec emit_minimum(Vec x, Vec y) {
    return is_float(x) ? float_extreme("llvm.minimum", x86_minimum, x, y) : smaller(x, y);
}

Vec emit_relu(Vec x) { return emit_maximum(x, splat(x, 0)); }

// big sqrt(1 + (small / big)^2) overflows only if the result does. An infinity wins even over NaN.
Vec emit_hypot(Vec x, Vec y) {
    x = magnitude(x);
    y = magnitude(y);
    Vec big = larger(x, y);
    Vec ratio = divide(smaller(y, x), big); // of a NaN and a number, each side takes one
    Vec length = mul(big, square_root(mul_add(ratio, ratio, splat(x, 1))));
    Vec sum = add(x, y);
    length = where(is_zero(sum), sum, length);
    Vec infinite = is_infinite(x);
    return where(bit_or(infinite, is_infinite(y)), splat(x, INFINITY), length);
}

// Receives f16 and bf16 operands unconverted. Read as an integer, a float's magnitude counts the representable values
// from zero.
Vec emit_nextafter(Vec x, Vec y) {
    jit_dtype comparable = x.dtype == JIT_F64 ? JIT_F64 : JIT_F32;
    Vec from = emit_astype(x, comparable);
    Vec to = emit_astype(y, comparable);
    Vec bits = bits_of(x);
    Vec rises = less(from, to);
    Vec outward = bit_xor(rises, below(from, 0));
    Vec next = add(bits, where(outward, splat(bits, 1), splat(bits, -1)));
    Vec smallest = bit_or(sign_bit(y), splat(bits, 1));
    next = where(is_zero(from), smallest, next);
    Vec result = where(equal(from, to), y, from_bits(next, x));
    return where(vec_compare_floats(LLVMRealUNO, from, to), splat(x, NAN), result);
}
