// Quotients and remainders, truncated as in C or floored as in Python. Nothing traps.
#include "codegen/lanes.h"
#include "codegen/math/emitters.h"

typedef struct {
    Vec quotient, remainder;
} Division;

// y is neither 0 nor -1. No target divides vectors of integers, but a float with more bits gives the same quotient.
static Vec integer_quotient(Vec x, Vec y) {
    if (bit_width(x) == 64 || LLVMIsConstant(y.part[0])) // LLVM turns a constant divisor into a product
        return vec_binary(is_signed(x) ? LLVMSDiv : LLVMUDiv, x, y);
    jit_dtype wide = bit_width(x) == 32 ? JIT_F64 : JIT_F32;
    Vec dividend = emit_astype(x, wide);
    return vec_cast(is_signed(x) ? LLVMFPToSI : LLVMFPToUI, divide(dividend, emit_astype(y, wide)), x.dtype);
}

static Division divide_integers(Vec x, Vec y) {
    Vec by_zero = is_zero(y);
    Vec trivial = is_signed(y) ? bit_or(by_zero, equal(y, splat(y, -1))) : by_zero; // the quotient is x y
    Vec divisor = where(trivial, splat(y, 1), y);
    Vec quotient = integer_quotient(x, divisor);
    Vec remainder = sub(x, mul(quotient, divisor));
    return (Division){where(trivial, mul(x, y), quotient), remainder};
}

// a - b trunc(a / b) is exact in one FMA while the quotient is an exact integer. If the division rounded up to an
// integer, the difference is negative and one b short.
static Vec float_fmod(Vec x, Vec y) {
    Vec a = magnitude(x);
    Vec b = magnitude(y);
    Vec quotient = emit_trunc(divide(a, b));
    Vec rest = emit_fma(negate(quotient), b, a);
    Vec restored = add(rest, b);
    rest = with_sign_of(where(below(rest, 0), restored, rest), x);
    Vec huge = above(quotient, ldexp(1, fraction_bits(x)));
    return patch_from_libm(rest, bit_or(huge, is_infinite(b)), "fmod", x, y);
}

// Whether flooring differs from truncating: something remains, and its sign is not the divisor's.
static Vec floors_lower(Vec remainder, Vec y) {
    Vec negative = below(remainder, 0);
    Vec signs_differ = bit_xor(negative, below(y, 0));
    return bit_and(signs_differ, unequal(remainder, splat(y, 0)));
}

static Vec minus_one_where(Vec condition, Vec x) { return where(condition, add_constant(x, -1), x); }

// As NumPy does it. floor(x / y) would be wrong where the division rounds up to an integer, as in 1 // 0.1.
static Vec float_floor_divide(Vec x, Vec y) {
    Vec remainder = float_fmod(x, y);
    Vec nearly_whole = divide(sub(x, remainder), y);
    nearly_whole = minus_one_where(floors_lower(remainder, y), nearly_whole);
    Vec whole = emit_floor(nearly_whole);
    Vec next = add_constant(whole, 1);
    whole = where(above(sub(nearly_whole, whole), 0.5), next, whole);
    Vec ratio = divide(x, y);
    whole = with_sign_of(whole, ratio);
    return where(is_zero(y), ratio, whole);
}

Vec emit_trunc_divide(Vec x, Vec y) { return divide_integers(x, y).quotient; }
Vec emit_fmod(Vec x, Vec y) { return is_float(x) ? float_fmod(x, y) : divide_integers(x, y).remainder; }

Vec emit_floor_divide(Vec x, Vec y) {
    if (is_float(x)) return float_floor_divide(x, y);
    Division division = divide_integers(x, y);
    return minus_one_where(floors_lower(division.remainder, y), division.quotient);
}

Vec emit_remainder(Vec x, Vec y) {
    Vec remainder = emit_fmod(x, y);
    Vec wrapped = add(remainder, y);
    remainder = where(floors_lower(remainder, y), wrapped, remainder);
    return is_float(x) ? with_sign_of(remainder, y) : remainder; // a zero takes the sign too
}
