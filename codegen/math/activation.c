// erf, and the activations that gate x by a function rising from 0 to 1.
#include "codegen/math/coefficients.h"
#include "codegen/math/emitters.h"

// The fourth and eighth roots of erfc are nearly polynomials, 1 - w, so erf is 1 - (1 - w)^4 or ^8. Working with w,
// rather than 1 - w, keeps the relative accuracy near 0, and near 1 each squaring damps the rounding before it.
static Vec complement_squared(Vec w) {
    Vec twice = add(w, w);
    return mul_add(negate(w), w, twice); // 1 - (1 - w)^2
}

static Vec erf_f32(Vec a) {
    a = at_most(a, 3.9375);
    Vec w = times(mul_add(polynomial(a, &ERFC_ROOT), a, a), 0.25); // 4w is near a, so it is rounded only once
    return complement_squared(complement_squared(w));
}

static Vec erf_f64(Vec a) {
    a = at_most(a, 6);
    Vec near = mul_add(polynomial(mul(a, a), &ERF_SMALL), a, a);
    Vec far = sub(splat(a, 1), bounded_exp(polynomial(add_constant(a, -1), &LOG_ERFC)));
    return where(below(a, 1), near, far);
}

Vec emit_erf(Vec x) {
    Vec size = x.dtype == JIT_F32 ? erf_f32(magnitude(x)) : erf_f64(magnitude(x));
    return flip_sign(size, sign_bit(x));
}

// x gate. Every gate is 0 long before this bound, which makes -infinity give the limit instead of NaN.
static Vec gated(Vec x, Vec gate) { return mul(at_least(x, -1000), gate); }

// max(x, 0) - a (1 - erf(a / sqrt(2))) / 2, where a = |x|. The first term carries NaN, so a can be bounded as an
// integer, which leaves the multipliers free.
static Vec gelu_f32(Vec x) {
    Vec a = from_bits(smaller(bits_of(magnitude(x)), bits_of(splat(x, 6))), x);
    Vec rise = complement_squared(complement_squared(complement_squared(mul(polynomial(a, &GELU_ROOT), a))));
    Vec minus_tail = mul_add(rise, splat(x, 0.5), splat(x, -0.5));
    return mul_add(a, minus_tail, at_least(x, 0));
}

Vec emit_gelu(Vec x) {
    if (x.dtype == JIT_F32) return gelu_f32(x);
    return gated(x, mul_add(emit_erf(times(x, M_SQRT1_2)), splat(x, 0.5), splat(x, 0.5)));
}

// (1 + tanh(u)) / 2 = sigmoid(2u)
Vec emit_gelu_tanh(Vec x) {
    double slope = 2 * sqrt(M_2_PI);
    return gated(x, emit_sigmoid(mul(x, mul_add(mul(x, x), splat(x, slope * 0.044715), splat(x, slope)))));
}

Vec emit_silu(Vec x) { return gated(x, emit_sigmoid(x)); }

// tanh(log(1 + e)) = n / (n + 2), where e = e^x and n = e^2 + 2e
Vec emit_mish(Vec x) {
    Vec e = bounded_exp(at_most(x, 20));
    Vec n = mul_add(e, e, add(e, e));
    return gated(x, divide(n, add_constant(n, 2)));
}
