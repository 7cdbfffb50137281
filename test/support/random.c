#include "test/support/random.h"

#include "test/support/ulp.h"

#include <stdlib.h>

// SplitMix64
uint64_t random_bits(Random *random) {
    uint64_t z = random->state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

void random_permutation(Random *random, int count, int64_t *order) {
    for (int i = 0; i < count; i++) {
        int other = random_below(random, i + 1);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

jit_dtype random_dtype(Random *random, DtypeSet set) {
    for (;;) {
        jit_dtype dtype = (jit_dtype)(FIRST_DTYPE + random_below(random, LAST_DTYPE));
        if (dtype_in(dtype, set)) return dtype;
    }
}

static Scalar small_scalar(Random *random, jit_dtype dtype, bool is_whole) {
    double x = ldexp((double)(random_bits(random) >> 11), -52) - 1;
    if (dtype == JIT_BOOL) return (Scalar){.u = x < 0};
    x *= SMALL_MAGNITUDE;
    if (dtype_in(dtype, UNSIGNED_INTEGERS)) x = fabs(x);
    return scalar_convert((Scalar){.f = is_whole ? round(x) : x}, JIT_F64, dtype);
}

// Near the ends and the middle of the bit patterns lie the limits of integers, and a float's zeros and subnormals.
static Scalar edge_scalar(Random *random, jit_dtype dtype) {
    uint64_t bits = (uint64_t)random_below(random, 2) << (8 * dtype_size(dtype) - 1);
    bits += (uint64_t)random_below(random, 5) - 2;
    return scalar_load(dtype, &bits);
}

static Scalar any_scalar(Random *random, jit_dtype dtype) {
    static const double special[] = {0,  -0.0, INFINITY, -INFINITY, NAN,   1,    -1,     0.5,    -0.5,   2.5,    7,
                                     8,  31,   32,       64,        88.75, -104, 709.75, 65504,  3.4e38, 1e308,  0x1p31,
                                     -8, 1e-7, 1e-40,    1e-310,    255.5, 1e6,  0x1p24, 0x1p63, 0x1p64, -0x1p63};
    uint64_t bits = random_bits(random);
    switch (random_below(random, 8)) {
    case 0: return scalar_load(dtype, &bits);
    case 1: return edge_scalar(random, dtype);
    case 2: return scalar_convert((Scalar){.f = PICK(random, special)}, JIT_F64, dtype);
    default: return small_scalar(random, dtype, false);
    }
}

Tensor random_tensor(Arena *arena, Random *random, const Type *type, ValueKind kind) {
    Tensor tensor = tensor_create(arena, type);
    for (int64_t i = 0, count = type_elements(type); i < count; i++)
        tensor_set(&tensor, i,
                   kind == ANY_VALUES ? any_scalar(random, type->dtype)
                                      : small_scalar(random, type->dtype, kind == WHOLE_VALUES));
    return tensor;
}

static int setting(const char *name, int fallback) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : fallback;
}

Seeds test_seeds(int count) {
    int first = setting("JITFUSE_TEST_SEED", 0);
    return (Seeds){first, first + setting("JITFUSE_TEST_COUNT", count)};
}
