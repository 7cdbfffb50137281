// x^y. Small constant exponents never get here: an earlier pass turns them into products.
#include "codegen/lanes.h"
#include "codegen/math/emitters.h"

// Squares and multiplies until no lane has a bit of its exponent left.
static Vec power_by_squaring(Vec x, Vec y) {
    Module *module = x.module;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(module->builder), done = add_block(module, "raised");
    LLVMBasicBlockRef loop = add_block(module, "square");
    LLVMBuildBr(module->builder, loop);
    LLVMPositionBuilderAtEnd(module->builder, loop);
    Vec base = vec_phi(x, before);
    Vec exponent = vec_phi(y, before);
    Vec product = vec_phi(splat(x, 1), before);
    Vec result = mul(product, where(is_zero(keep_bits(exponent, 1)), splat(x, 1), base));
    Vec rest = shift_right(exponent, 1);
    vec_add_incoming(base, mul(base, base), loop);
    vec_add_incoming(exponent, rest, loop);
    vec_add_incoming(product, result, loop);
    LLVMBuildCondBr(module->builder, any_lane(unequal(rest, splat(y, 0))), loop, done);
    LLVMPositionBuilderAtEnd(module->builder, done);
    return result;
}

// With a negative exponent only 1 and -1 give anything but 0, and for those only its last bit matters.
static Vec integer_power(Vec x, Vec y) {
    if (!is_signed(x)) return power_by_squaring(x, y);
    Vec inverse = below(y, 0);
    Vec power = power_by_squaring(x, where(inverse, keep_bits(y, 1), y));
    return where(bit_and(inverse, unequal(emit_abs(x), splat(x, 1))), splat(x, 0), power);
}

// Both are e^(y log(a)), with enough spare bits to absorb the growth of the logarithm's error.
static Vec power_f32(Vec a, Vec y) {
    Vec logarithm = log_in_f64(a);
    return emit_astype(bounded_exp(at_most(mul(logarithm, emit_astype(y, JIT_F64)), 100)), JIT_F32);
}

static Vec power_f64(Vec a, Vec y) {
    Twofold logarithm = twofold_log(a);
    Vec product = mul(y, logarithm.high), is_in_range = below(magnitude(product), 1000);
    Vec low = mul_add(y, logarithm.low, product_minus(y, logarithm.high, product));
    Twofold exponent = twofold_sum(product, where(is_in_range, low, splat(y, 0)));
    return exp_of_twofold((Twofold){exponent.high, where(is_in_range, exponent.low, splat(y, 0))});
}

Vec emit_pow(Vec x, Vec y) {
    if (!is_float(x)) return integer_power(x, y);
    Vec a = magnitude(x);
    Vec y_is_zero = is_zero(y);
    Vec gives_one = bit_or(y_is_zero, equal(a, splat(a, 1))); // even when the other operand is infinite or NaN
    Vec size = where(gives_one, splat(x, 1), x.dtype == JIT_F32 ? power_f32(a, y) : power_f64(a, y));

    Vec is_whole = equal(emit_trunc(y), y);
    Vec half = times(y, 0.5);
    Vec is_odd = bit_and(is_whole, unequal(emit_trunc(half), half));
    Vec power = with_sign_of(size, where(is_odd, x, splat(x, 1)));
    Vec needs_whole = below(x, 0);
    needs_whole = bit_and(needs_whole, below(a, INFINITY));
    return where(bit_and(needs_whole, bit_not(is_whole)), splat(x, NAN), power);
}
