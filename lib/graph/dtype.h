// The element types, and single elements of them.
#pragma once

#include <jitfuse/types.h>
#include <stdbool.h>

enum { FIRST_DTYPE = JIT_BOOL, LAST_DTYPE = JIT_F64 };

typedef enum {
    BOOLS = 1 << JIT_BOOL,
    SIGNED_INTEGERS = 1 << JIT_I8 | 1 << JIT_I16 | 1 << JIT_I32 | 1 << JIT_I64,
    UNSIGNED_INTEGERS = 1 << JIT_U8 | 1 << JIT_U16 | 1 << JIT_U32 | 1 << JIT_U64,
    BYTES = 1 << JIT_I8 | 1 << JIT_U8,
    HALVES = 1 << JIT_F16 | 1 << JIT_BF16,
    FLOATS = HALVES | 1 << JIT_F32 | 1 << JIT_F64,
    INTEGERS = SIGNED_INTEGERS | UNSIGNED_INTEGERS,
    INTEGERS_AND_BOOLS = INTEGERS | BOOLS,
    NUMBERS = INTEGERS | FLOATS,
    ALL_DTYPES = NUMBERS | BOOLS,
} DtypeSet;

static inline bool dtype_in(jit_dtype dtype, DtypeSet set) { return (unsigned)dtype <= LAST_DTYPE && set >> dtype & 1; }

int dtype_size(jit_dtype dtype);
const char *dtype_name(jit_dtype dtype);
jit_dtype dtype_named(const char *name); // 0 if there is none

// One element, widened without loss: a float in `f`, and an integer or bool, extended by its own sign, in `i` and `u`.
typedef union {
    double f;
    int64_t i;
    uint64_t u;
} Scalar;

// `place` needs no alignment. Storing rounds a float to nearest even and wraps an integer.
Scalar scalar_load(jit_dtype dtype, const void *place);
void scalar_store(jit_dtype dtype, void *place, Scalar value);
// astype on one element: one rounding; float to integer truncates and saturates, and NaN gives 0.
Scalar scalar_convert(Scalar value, jit_dtype from, jit_dtype to);
