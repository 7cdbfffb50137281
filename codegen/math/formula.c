// The words of formula.h that take more than a line.
#include "codegen/math/formula.h"

Vec negate(Vec x) {
    if (!is_float(x)) return sub(splat(x, 0), x);
    for (int p = 0; p < x.parts; p++) x.part[p] = LLVMBuildFNeg(x.module->builder, x.part[p], "");
    return x;
}

Vec at_least(Vec x, double low) {
    if (x.module->target->isa == ISA_NEON) return vec_intrinsic("llvm.maximum", (Vec[]){x, splat(x, low)}, 2);
    return larger(splat(x, low), x);
}

Vec at_most(Vec x, double high) {
    if (x.module->target->isa == ISA_NEON) return vec_intrinsic("llvm.minimum", (Vec[]){x, splat(x, high)}, 2);
    return smaller(splat(x, high), x);
}

Vec mul_add(Vec x, Vec y, Vec z) {
    return x.module->target->has_fma ? vec_intrinsic("llvm.fma", (Vec[]){x, y, z}, 3) : add(mul(x, y), z);
}

// Horner's rule has the fewest instructions; the interleaved parts hide its latency.
Vec scaled_polynomial(Vec x, const Series *series, double scale) {
    const Terms *terms = terms_for(x, series);
    Vec sum = splat(x, scale * terms->at[terms->count - 1]);
    for (int i = terms->count - 2; i >= 0; i--) sum = mul_add(sum, x, splat(x, scale * terms->at[i]));
    return sum;
}

Vec odd_polynomial(Vec s, const Series *series) {
    Vec z = mul(s, s);
    return mul_add(mul(polynomial(z, series), z), s, s);
}

Vec subtract_multiple(Vec x, Vec n, const Series *pieces) {
    const Terms *terms = terms_for(x, pieces);
    for (int i = 0; i < terms->count; i++) x = mul_add(n, splat(x, -terms->at[i]), x);
    return x;
}
