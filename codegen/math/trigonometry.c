// Sine and cosine from one polynomial over half a turn, and the inverse functions.
#include "codegen/lanes.h"
#include "codegen/math/coefficients.h"
#include "codegen/math/emitters.h"
#include "codegen/math/sleef.h"

// The largest angle for which the pieces of pi give an accurate remainder.
static double largest_angle(Vec x) {
    return x.module->target->has_fma ? by_precision(x, 0x1p17, 0x1p30) : by_precision(x, 0x1p11, 0x1p20);
}

// sin(a - n pi), where a - n pi is within a quarter turn of 0
static Vec reduced_sine(Vec a, Vec n) {
    return odd_polynomial(subtract_multiple(a, n, a.module->target->has_fma ? &PI_PIECES : &PI_SHORT_PIECES), &SIN);
}

// The last bit of an integer that was rounded by rounding_shift, as a sign bit.
static Vec parity(Vec shifted) { return shift_left(bits_of(shifted), bit_width(shifted) - 1); }

static Vec patch_large_angles(Vec usual, Vec x, const char *function) {
    Detour detour = detour_begin(above(magnitude(x), largest_angle(x)));
    Vec exact = call_sleef(function, &x, 1);
    detour_end(detour, &usual, &exact, 1);
    return usual;
}

// sin(a) = (-1)^n sin(a - n pi)
Vec emit_sin(Vec x) {
    Vec a = magnitude(x);
    Vec shifted = mul_add(a, splat(x, M_1_PI), splat(x, rounding_shift(x)));
    Vec sign = sign_bit(x);
    sign = bit_xor(sign, parity(shifted));
    return patch_large_angles(flip_sign(reduced_sine(a, add_constant(shifted, -rounding_shift(x))), sign), x, "sin");
}

// cos(a) = (-1)^n sin(a - (n - 1/2) pi)
Vec emit_cos(Vec x) {
    Vec a = magnitude(x);
    Vec shifted = add_constant(mul_add(a, splat(x, M_1_PI), splat(x, 0.5)), rounding_shift(x));
    Vec sine = reduced_sine(a, add_constant(add_constant(shifted, -rounding_shift(x)), -0.5));
    return patch_large_angles(flip_sign(sine, parity(shifted)), x, "cos");
}

// SLEEF halves the angle first, which drops the last bit of a subnormal.
Vec emit_tan(Vec x) {
    Vec tangent = call_sleef("tan", &x, 1);
    return where(below(magnitude(x), 0x1p-30), x, tangent);
}

// asin(a) up to a = 1/2. Past that it is asin(sqrt((1 - a) / 2)), which is acos(a) / 2.
static Vec folded_arcsine(Vec a) {
    Vec folded = mul_add(a, splat(a, -0.5), splat(a, 0.5));
    Vec z = smaller(mul(a, a), folded); // the two cross at 1/2
    Vec s = smaller(a, square_root(folded));
    return mul_add(mul(polynomial(z, &ASIN), z), s, s);
}

Vec emit_asin(Vec x) {
    Vec a = magnitude(x);
    Vec angle = folded_arcsine(a);
    Vec unfolded = mul_add(angle, splat(x, -2), splat(x, M_PI_2));
    return with_sign_of(where(less_equal(a, splat(x, 0.5)), angle, unfolded), x);
}

Vec emit_acos(Vec x) {
    Vec a = magnitude(x);
    Vec angle = with_sign_of(folded_arcsine(a), x);
    Vec middle = sub(splat(x, M_PI_2), angle);
    Vec ends = mul_add(angle, splat(x, 2), where(below(x, 0), splat(x, M_PI), splat(x, 0)));
    return where(less_equal(a, splat(x, 0.5)), middle, ends);
}

// The angle of (run, rise), neither negative, given the smaller over the larger.
static Vec first_quadrant_angle(Vec ratio, Vec run, Vec rise) {
    Vec angle = odd_polynomial(ratio, &ATAN);
    Vec complement = sub(splat(ratio, M_PI_2), angle);
    return where(less(run, rise), complement, angle);
}

Vec emit_atan(Vec x) {
    Vec a = magnitude(x);
    return with_sign_of(first_quadrant_angle(smaller(emit_reciprocal(a), a), splat(x, 1), a), x);
}

Vec emit_atan2(Vec x, Vec y) {
    Vec rise = magnitude(x);
    Vec run = magnitude(y);
    Vec small = smaller(rise, run);
    Vec ratio = divide(small, larger(run, rise)); // of a NaN and a number, each side takes one
    Vec tie = where(is_zero(rise), splat(x, 0), splat(x, 1));
    Vec angle = first_quadrant_angle(where(equal(rise, run), tie, ratio), run, rise); // for 0 / 0 and inf / inf
    Vec supplement = sub(splat(x, M_PI), angle);
    return with_sign_of(where(emit_signbit(y), supplement, angle), x);
}
