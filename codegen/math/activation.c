// erf, and the activations that gate x by a function rising from 0 to 1.
#include "codegen/math/coefficients.h"
#include "codegen/math/emitters.h"

// bulk / (bulk + rest). Near 0 the factor a keeps the relative accuracy. Near 1 the rest is small, so the rounding of
// the bulk cancels; in a plain ratio of polynomials it would not.
static Vec erf_f32(Vec a) {
    a = at_most(a, 4);
    Vec bulk = mul(polynomial(a, &ERF_BULK), a);
    return divide(bulk, add(bulk, polynomial(a, &ERF_REST)));
}

static Vec erf_f64(Vec a) {
    a = at_most(a, 6);
    Vec z = mul(a, a);
    Vec near = mul_add(polynomial(z, &ERF_SMALL), a, a);
    Vec numerator = polynomial(a, &ERFC_NUMERATOR);
    Vec ratio = divide(numerator, polynomial(a, &ERFC_DENOMINATOR));
    Vec far = mul_add(negate(bounded_exp(negate(z))), ratio, splat(a, 1));
    return where(below(a, 1), near, far);
}

Vec emit_erf(Vec x) {
    Vec size = x.dtype == JIT_F32 ? erf_f32(magnitude(x)) : erf_f64(magnitude(x));
    return flip_sign(size, sign_bit(x));
}

// x gate. Every gate is 0 long before this bound, which makes -infinity give the limit instead of NaN.
static Vec gated(Vec x, Vec gate) { return mul(at_least(x, -1000), gate); }

// max(x, 0) - a Phi(-a), where a = |x|. The factor 6 - a ends the tail at exactly 0.
static Vec gelu_f32(Vec x) {
    Vec a = at_most(magnitude(x), 6);
    Vec numerator = polynomial(a, &GELU_NUMERATOR);
    numerator = mul(numerator, plus(a, -6));
    Vec minus_tail = divide(numerator, polynomial(a, &GELU_DENOMINATOR));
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
    return gated(x, divide(n, plus(n, 2)));
}
