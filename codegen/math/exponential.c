// The functions built on e^x = 2^n e^r, where n = round(x / ln 2) and r = x - n ln 2. None has a branch: masked
// attention scores and saturated gates are far out of range all the time.
#include "codegen/math/coefficients.h"
#include "codegen/math/emitters.h"

// Past this, even half of e^x overflows.
static double exp_ceiling(Vec x) { return by_precision(x, 90, 711); }
// Above this, 1 + e^-x rounds to 1.
static double exp_negligible(Vec x) { return by_precision(x, 18.2, 39); }

// The x at which n + offset is 0. As an exponent field, that gives a factor of exactly 0. Clamping x here keeps the
// product from underflowing, which on many CPUs costs more than the rest of the function.
static double exp_floor(int offset) { return -offset * M_LN2; }

// How far a power of two is raised so that it stays normal for every x whose e^x is not 0.
static int lift(Vec x) { return x.dtype == JIT_F32 ? 64 : 128; }

typedef struct {
    Vec n;
    Vec biased; // an integer whose low bits are n + offset
} Exponent;

// n = round(x scale)
static Exponent round_exponent(Vec x, double scale, int offset) {
    double shift = rounding_shift(x) + offset;
    Vec shifted = mul_add(x, splat(x, scale), splat(x, shift));
    Vec n = sub(shifted, splat(x, shift));
    return (Exponent){n, bits_of(shifted)};
}

static Vec power_of_two(Vec biased, Vec like) { return from_bits(shift_left(biased, fraction_bits(like)), like); }

// p 2^n with one rounding, where 2^n alone may be out of range. The offset of `exponent` is twice the bias, so that
// each half of it is the exponent field of a factor.
static Vec times_power_of_two(Vec p, Exponent exponent) {
    if (p.module->target->isa == ISA_AVX512) { // a result that rounds to 0 is made from 0, which is no underflow
        Vec vanishes = below(exponent.n, -(exponent_bias(p) + fraction_bits(p) + 2));
        return avx512_binary("scalef", where(vanishes, splat(p, 0), p), exponent.n, NULL);
    }
    Vec half = shift_right(exponent.biased, 1);
    p = mul(p, power_of_two(half, p));
    return mul(p, power_of_two(sub(exponent.biased, half), p));
}

// scale e^x, where the scale is a small power of two
static Vec scaled_exp(Vec x, double scale) {
    int offset = 2 * exponent_bias(x);
    x = clamp(x, exp_floor(offset), exp_ceiling(x));
    Exponent exponent = round_exponent(x, M_LOG2E, offset);
    Vec r = subtract_multiple(x, exponent.n, &LN2_PIECES);
    return times_power_of_two(scaled_polynomial(r, &EXP, scale), exponent);
}

Vec emit_exp(Vec x) { return scaled_exp(x, 1); }

// With r = head + tail, e^r = (1 + head) + tail + r^2 P(r), and the first sum keeps its rounding error.
Vec exp_of_twofold(Twofold x) {
    const double *ln2 = LN2_PIECES.f64.at;
    int offset = 2 * exponent_bias(x.high);
    Vec high = clamp(x.high, exp_floor(offset), exp_ceiling(x.high));
    Exponent exponent = round_exponent(high, M_LOG2E, offset);
    Vec head = mul_add(exponent.n, splat(high, -ln2[0]), high), tail = mul_add(exponent.n, splat(high, -ln2[1]), x.low);
    Vec r = add(head, tail), p = polynomial(r, &EXPM1);
    Twofold linear = twofold_sum(splat(high, 1), head);
    Vec rest = add(linear.low, tail);
    return times_power_of_two(add(linear.high, mul_add(mul(r, r), p, rest)), exponent);
}

Vec emit_exp2(Vec x) {
    int offset = 2 * exponent_bias(x);
    x = clamp(x, -offset, exp_ceiling(x) * M_LOG2E);
    Exponent exponent = round_exponent(x, 1, offset);
    return times_power_of_two(polynomial(times(sub(x, exponent.n), M_LN2), &EXP), exponent);
}

// Without FMA, the extra roundings leave no room for the shorter polynomial.
static const Series *quick_exp(Vec x) { return x.module->target->has_fma ? &EXP_SHORT : &EXP; }

// 2^(n + lift) (e^r 2^-lift): one product reaches the subnormals.
Vec bounded_exp(Vec x) {
    int offset = exponent_bias(x) + lift(x);
    x = at_least(x, exp_floor(offset));
    Exponent exponent = round_exponent(x, M_LOG2E, offset);
    Vec p = scaled_polynomial(subtract_multiple(x, exponent.n, &LN2_PIECES), quick_exp(x), ldexp(1, -lift(x)));
    return mul(p, power_of_two(exponent.biased, x));
}

// 1 / (1 + e^-x) = 2^n / (2^n + e^-r). With both terms lifted, the division itself makes the subnormal results.
Vec emit_sigmoid(Vec x) {
    int offset = exponent_bias(x) + lift(x);
    x = clamp(x, exp_floor(offset), exp_negligible(x));
    Exponent exponent = round_exponent(x, M_LOG2E, offset);
    Vec minus_r = negate(subtract_multiple(x, exponent.n, &LN2_PIECES));
    Vec power = power_of_two(exponent.biased, x);
    return divide(power, add(power, scaled_polynomial(minus_r, quick_exp(x), ldexp(1, lift(x)))));
}

// 2^n (e^r - 1) + (2^n - 1). The 1 no longer matters when n is large, so the excess of n is applied afterwards, and
// 2^n never overflows by itself.
Vec emit_expm1(Vec x) {
    Vec bounded = clamp(x, -exp_negligible(x), exp_ceiling(x));
    Vec n = round_exponent(bounded, M_LOG2E, 0).n;
    Vec r = subtract_multiple(bounded, n, &LN2_PIECES);
    Vec p = polynomial(r, &EXPM1);
    Vec small = mul_add(mul(r, r), p, r);
    Vec modest = at_most(n, 80);
    Vec power = power_of_two(round_exponent(modest, 1, exponent_bias(x)).biased, x);
    Vec excess = power_of_two(round_exponent(sub(n, modest), 1, exponent_bias(x)).biased, x);
    return with_sign_of(mul(mul_add(power, small, add_constant(power, -1)), excess), x);
}

// With |x| = r + n ln(2) / 2 and tanh(r) = r / p, the addition formula gives (w + r) / (w + p), where
// w = (2^n - 1) (p + r) / 2. The rounding of w cancels as tanh flattens, and so does the error of a one-piece ln 2.
Vec emit_tanh(Vec x) {
    Vec a = at_most(magnitude(x), exp_negligible(x) / 2 + 0.5);
    Exponent exponent = round_exponent(a, 2 * M_LOG2E, exponent_bias(x) - 1);
    Vec r = mul_add(exponent.n, splat(x, -M_LN2 / 2), a);
    Vec p = polynomial(mul(r, r), &TANH);
    Vec growth = add_constant(power_of_two(exponent.biased, x), -0.5);
    Vec w = mul(growth, add(p, r));
    Vec numerator = add(w, r);
    Vec size = divide(numerator, add(w, p));
    return flip_sign(size, sign_bit(x));
}

// h + 1 / 4h, where h = e^|x| / 2
Vec emit_cosh(Vec x) {
    Vec h = scaled_exp(magnitude(x), 0.5);
    return add(h, divide(splat(x, 0.25), h));
}

// h - 1 / 4h cancels near 0, so a polynomial serves there.
Vec emit_sinh(Vec x) {
    Vec a = magnitude(x);
    Vec h = scaled_exp(a, 0.5);
    Vec far = sub(h, divide(splat(x, 0.25), h));
    Vec near = odd_polynomial(a, &SINH);
    return with_sign_of(where(below(a, 1), near, far), x);
}
