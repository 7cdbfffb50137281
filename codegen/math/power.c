// x^y. Small constant exponents never get here: an earlier pass turns them into products.
#include "codegen/lanes.h"
#include "codegen/math/emitters.h"
#include "codegen/math/sleef.h"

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

// e^(y log|x|) in f64, whose spare bits absorb the growth of the logarithm's error.
static Vec power_f32(Vec x, Vec y) {
    Vec a = magnitude(x);
    Vec y_is_zero = is_zero(y);
    Vec gives_one = bit_or(y_is_zero, equal(a, splat(a, 1))); // even when the other operand is infinite or NaN
    Vec logarithm = log_in_f64(a);
    Vec size = emit_astype(bounded_exp(at_most(mul(logarithm, emit_astype(y, JIT_F64)), 100)), JIT_F32);
    size = where(gives_one, splat(x, 1), size);

    Vec is_whole = equal(emit_trunc(y), y);
    Vec half = times(y, 0.5);
    Vec is_odd = bit_and(is_whole, unequal(emit_trunc(half), half));
    Vec power = with_sign_of(size, where(is_odd, x, splat(x, 1)));
    Vec needs_whole = below(x, 0);
    needs_whole = bit_and(needs_whole, below(a, INFINITY));
    return where(bit_and(needs_whole, bit_not(is_whole)), splat(x, NAN), power);
}

Vec emit_pow(Vec x, Vec y) {
    if (!is_float(x)) return integer_power(x, y);
    if (x.dtype == JIT_F32) return power_f32(x, y);
    Vec power = call_sleef("pow", (Vec[]){x, y}, 2);
    return patch_from_libm(power, is_infinite(power), "pow", x, y); // SLEEF overflows a little early
}
