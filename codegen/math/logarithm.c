// The functions built on log(x) = k ln 2 + log(1 + f), where x = 2^k (1 + f) and 1 + f is near 1.
#include "codegen/lanes.h"
#include "codegen/math/coefficients.h"
#include "codegen/math/emitters.h"

#include <float.h>

// log(1 + f) = 2 atanh(s) = 2s + s^3 P(s^2), where s = f / (2 + f). Writing 2s as f - s f leaves the exact f in
// front, and the rounding of s only in a correction.
static Vec log_near_one(Vec f, const Series *series) {
    Vec s = divide(f, add_constant(f, 2));
    Vec z = mul(s, s);
    Vec p = polynomial(z, series);
    return mul_add(s, mul_add(z, p, negate(f)), f);
}

enum { EXPONENT, FRACTION }; // k and f

// Right for a positive normal x. Counting the bits from those of sqrt(1/2) puts 1 + f in [sqrt(1/2), sqrt(2)).
static void split_normal(Vec x, Vec split[2]) {
    Vec origin = bits_of(splat(x, M_SQRT1_2));
    Vec distance = sub(bits_of(x), origin);
    Vec fraction = keep_bits(distance, ((uint64_t)1 << fraction_bits(x)) - 1);
    split[FRACTION] = add_constant(from_bits(add(fraction, origin), x), -1);
    Vec high = x.dtype == JIT_F32 ? distance : emit_astype(shift_right(distance, 32), JIT_I32);
    split[EXPONENT] = emit_astype(vec_binary(LLVMAShr, high, splat(high, fraction_bits(x) % 32)), x.dtype);
}

// For zero, infinity, NaN and negative numbers, k is set to the final result, which later additions cannot change.
static void split_any(Vec x, Vec split[2]) {
    split_normal(x, split);
    Vec first = bits_of(splat(x, by_precision(x, FLT_MIN, DBL_MIN)));
    Vec normals = sub(bits_of(splat(x, INFINITY)), first);
    Detour detour = detour_begin(vec_compare_integers(LLVMIntUGE, sub(bits_of(x), first), normals));
    Vec rare[2];
    split_normal(times(x, 0x1p64), rare);
    Vec k = add_constant(rare[EXPONENT], -64);
    k = where(below(x, 1), k, x);
    k = where(is_zero(x), splat(x, -INFINITY), k);
    rare[EXPONENT] = where(below(x, 0), splat(x, NAN), k);
    detour_end(detour, split, rare, 2);
}

// y + k c, where c is the sum of two positive pieces
static Vec add_multiple(Vec y, Vec k, const Series *pieces) {
    const Terms *terms = terms_for(y, pieces);
    return mul_add(k, splat(y, terms->at[0]), mul_add(k, splat(y, terms->at[1]), y));
}

Vec emit_log(Vec x) {
    Vec split[2];
    split_any(x, split);
    Vec rest = log_near_one(split[FRACTION], &LOG);
    if (x.dtype == JIT_F32 && x.module->target->has_fma) // ln 2 happens to lie within 0.04 ULP of an f32
        return mul_add(split[EXPONENT], splat(x, M_LN2), rest);
    return add_multiple(rest, split[EXPONENT], &LN2_PIECES);
}

Vec log_in_f64(Vec x) {
    Vec split[2];
    split_any(x, split);
    Vec rest = log_near_one(emit_astype(split[FRACTION], JIT_F64), &LOG);
    return mul_add(emit_astype(split[EXPONENT], JIT_F64), splat(rest, M_LN2), rest);
}

// 2 atanh(s) = 2s + 2/3 s^3 + s^5 P(s^2). The first two terms keep their rounding errors, and that of s enters times
// the slope, which is 2 / (1 - s^2).
Twofold twofold_log(Vec x) {
    const double two_thirds = 2. / 3, rest_of_two_thirds = 0x1p-53 / 3;
    const double *ln2 = LN2_PIECES.f64.at;
    Vec split[2];
    split_any(x, split);
    Vec k = split[EXPONENT], f = split[FRACTION];
    Twofold divisor = twofold_sum(splat(x, 2), f);
    Vec inverse = divide(splat(x, 1), divisor.high), s = mul(f, inverse);
    Vec s_excess = mul(mul_add(s, divisor.low, product_minus(s, divisor.high, f)), inverse);
    Vec z = mul(s, s), cube = mul(z, s), third = times(cube, two_thirds);
    Vec cube_error = product_minus(z, s, cube);
    cube_error = mul_add(product_minus(s, s, z), s, cube_error);

    Vec low = mul_add(cube_error, splat(x, two_thirds), product_minus(cube, splat(x, two_thirds), third));
    low = mul_add(mul_add(mul_add(z, z, z), splat(x, -2), splat(x, -2)), s_excess, low);
    low = mul_add(mul_add(polynomial(z, &LOG_PRECISE), z, splat(x, rest_of_two_thirds)), cube, low);
    Vec whole = times(k, ln2[0]);
    Twofold first = twofold_sum(whole, add(s, s)), second = twofold_sum(first.high, third);
    low = add(mul_add(k, splat(x, ln2[1]), add(first.low, second.low)), low);
    return (Twofold){second.high, low};
}

Vec emit_log2(Vec x) {
    Vec split[2];
    split_any(x, split);
    return mul_add(log_near_one(split[FRACTION], &LOG), splat(x, M_LOG2E), split[EXPONENT]);
}

Vec emit_log10(Vec x) {
    Vec split[2];
    split_any(x, split);
    return add_multiple(times(log_near_one(split[FRACTION], &LOG), M_LOG10E), split[EXPONENT], &LOG10_2_PIECES);
}

// log(u) + d / u, where u is 1 + x as rounded and d is what the rounding lost.
Vec emit_log1p(Vec x) {
    Vec u = add_constant(x, 1);
    Vec correction = divide(sub(x, add_constant(u, -1)), u);
    correction = where(is_nan(correction), splat(x, 0), correction); // at -1 and infinity
    return with_sign_of(add(emit_log(u), correction), x);
}

// log(1 + e^-|x|)
static Vec softplus_excess(Vec x) { return log_near_one(bounded_exp(negate(magnitude(x))), &LOG_WIDE); }

Vec emit_softplus(Vec x) {
    Vec excess = softplus_excess(x);
    return add(at_least(x, 0), excess);
}

Vec emit_logaddexp(Vec x, Vec y) {
    Vec gap = sub(x, y);
    Vec excess = softplus_excess(where(equal(x, y), splat(x, 0), gap)); // equal infinities have no difference
    return add(larger(x, y), excess);
}

// log(1 + t), where t comes from a^2. Before that overflows, 1 + t has become 2a.
static Vec log1p_or_log_twice(Vec t, Vec a) {
    Vec huge = above(a, 0x1p60);
    Vec logarithm = emit_log1p(where(huge, a, t));
    return add(logarithm, where(huge, splat(a, M_LN2), splat(a, 0)));
}

// log(a + sqrt(a^2 + 1)) = log1p(a + a^2 / (1 + sqrt(a^2 + 1)))
Vec emit_asinh(Vec x) {
    Vec a = magnitude(x);
    Vec ratio = divide(a, add_constant(square_root(mul_add(a, a, splat(x, 1))), 1));
    return with_sign_of(log1p_or_log_twice(mul_add(a, ratio, a), a), x);
}

// log(x + sqrt(x^2 - 1)) = log1p(d + sqrt(d^2 + 2d)), where d = x - 1
Vec emit_acosh(Vec x) {
    Vec d = add_constant(x, -1);
    Vec t = add(d, square_root(mul_add(d, d, add(d, d))));
    return log1p_or_log_twice(where(below(x, 1), splat(x, NAN), t), x);
}

// log((1 + a) / (1 - a)) / 2 = log1p(2 (a + a^2 / (1 - a))) / 2
Vec emit_atanh(Vec x) {
    Vec a = magnitude(x);
    Vec t = mul_add(a, divide(a, sub(splat(x, 1), a)), a);
    t = where(above(a, 1), splat(x, NAN), t);
    return with_sign_of(times(emit_log1p(add(t, t)), 0.5), x);
}
