// Inputs that probe the error of the math ops.
#pragma once

#include "lib/reference/ulp.h"
#include "test/support/random.h"

// Any bits at all, a moderate size, or close to 1 or to a multiple of pi / 2.
static inline Scalar probe_float(jit_dtype dtype, Random *random) {
    uint64_t bits = random_bits(random), choice = random_bits(random);
    double uniform = (double)(int64_t)bits * 0x1p-63, value = 0;
    int scale = (int)(choice >> 8 & 0xffff);
    switch (choice % 8) {
    case 0: return scalar_load(dtype, &bits);
    case 1: value = copysign(1 + ldexp(uniform, -(scale % 40)), scale & 256 ? 1 : -1); break;
    case 2: value = round(ldexp(uniform, scale % 34)) * M_PI_2; break;
    case 3: value = ldexp(uniform, scale % 64 - 32); break;
    default: value = ldexp(uniform, scale % 12 - 1);
    }
    return scalar_convert((Scalar){.f = value}, JIT_F64, dtype);
}
