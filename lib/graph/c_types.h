// How libffi passes an element to a user's C function.
#pragma once

#include "lib/graph/dtype.h"

#include <ffi.h>

// NULL for f16 and bf16, which C lacks.
static inline ffi_type *c_type_of(jit_dtype dtype) {
    static ffi_type *const types[LAST_DTYPE + 1] = {
        [JIT_BOOL] = &ffi_type_uint8, [JIT_I8] = &ffi_type_sint8,   [JIT_I16] = &ffi_type_sint16,
        [JIT_I32] = &ffi_type_sint32, [JIT_I64] = &ffi_type_sint64, [JIT_U8] = &ffi_type_uint8,
        [JIT_U16] = &ffi_type_uint16, [JIT_U32] = &ffi_type_uint32, [JIT_U64] = &ffi_type_uint64,
        [JIT_F32] = &ffi_type_float,  [JIT_F64] = &ffi_type_double,
    };
    return types[dtype];
}
