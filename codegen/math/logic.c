// Comparisons, tests, and operations on bits.
#include "codegen/math/emitters.h"

Vec emit_equal(Vec x, Vec y) { return equal(x, y); }
Vec emit_not_equal(Vec x, Vec y) { return unequal(x, y); }
Vec emit_less(Vec x, Vec y) { return less(x, y); }
Vec emit_less_equal(Vec x, Vec y) { return less_equal(x, y); }
Vec emit_greater(Vec x, Vec y) { return less(y, x); }
Vec emit_greater_equal(Vec x, Vec y) { return less_equal(y, x); }
Vec emit_where(Vec x, Vec y, Vec z) { return where(x, y, z); }

Vec emit_isnan(Vec x) { return is_nan(x); }
Vec emit_isinf(Vec x) { return is_infinite(x); }
Vec emit_isfinite(Vec x) { return below(magnitude(x), INFINITY); }
Vec emit_signbit(Vec x) { return below(bits_of(x), 0); }

Vec emit_logical_not(Vec x) { return bit_not(x); }
Vec emit_logical_and(Vec x, Vec y) { return bit_and(x, y); }
Vec emit_logical_or(Vec x, Vec y) { return bit_or(x, y); }
Vec emit_logical_xor(Vec x, Vec y) { return bit_xor(x, y); }
Vec emit_bitwise_invert(Vec x) { return bit_not(x); }
Vec emit_bitwise_and(Vec x, Vec y) { return bit_and(x, y); }
Vec emit_bitwise_or(Vec x, Vec y) { return bit_or(x, y); }
Vec emit_bitwise_xor(Vec x, Vec y) { return bit_xor(x, y); }

// LLVM's shifts are poison past the width. Compared without sign, a negative count is past it too.
static Vec is_within_width(Vec count) {
    return vec_compare_integers(LLVMIntULT, count, splat(count, bit_width(count)));
}

static Vec shift_in_zeros(LLVMOpcode shift, Vec x, Vec count) {
    Vec shifted = vec_binary(shift, x, count);
    return where(is_within_width(count), shifted, splat(x, 0));
}

Vec emit_bitwise_left_shift(Vec x, Vec y) { return shift_in_zeros(LLVMShl, x, y); }

Vec emit_bitwise_right_shift(Vec x, Vec y) {
    if (!is_signed(x)) return shift_in_zeros(LLVMLShr, x, y);
    return vec_binary(LLVMAShr, x, where(is_within_width(y), y, splat(y, bit_width(y) - 1)));
}
