// Types as callers give them and see them.
#pragma once

#include "lib/graph/type.h"

// Checks the dtype, the rank, and that no dim is below `lowest_dim` and the size does not overflow. A `lowest_dim`
// below 0 allows a rank of JIT_DYNAMIC too. The error is a bare cause, for the caller to put a name before.
jit_status make_type(jit_dtype dtype, int32_t rank, const int64_t *shape, int64_t lowest_dim, Type *type,
                     jit_error *error);

// Named dims become JIT_DYNAMIC.
jit_spec spec_of(const Type *type);
