#include "lib/graph/spec.h"

#include "lib/base/arithmetic.h"
#include "lib/base/error.h"

#include <inttypes.h>

jit_status make_type(jit_dtype dtype, int32_t rank, const int64_t *shape, int64_t lowest_dim, Type *type,
                     jit_error *error) {
    *type = (Type){.dtype = dtype};
    if (!dtype_in(dtype, ALL_DTYPES)) return fail(error, JIT_ERR_DTYPE, "%d is not a dtype", (int)dtype);
    if (rank > JIT_MAX_RANK) return fail(error, JIT_ERR_LIMIT, "rank %d is past the limit of %d", rank, JIT_MAX_RANK);
    if (rank < (lowest_dim < 0 ? JIT_DYNAMIC : 0)) return fail(error, JIT_ERR_ARGUMENT, "its rank is %d", rank);
    if (rank > 0 && !shape) return fail(error, JIT_ERR_ARGUMENT, "its shape is NULL");
    type->rank = rank;
    for (int i = 0; i < rank; i++) {
        if (shape[i] < lowest_dim) return fail(error, JIT_ERR_SHAPE, "dim %d is %" PRId64, i, shape[i]);
        type->dim[i] = dim_of(shape[i]);
    }
    if (type_is_too_large(type))
        return fail(error, JIT_ERR_LIMIT, "the size of %s overflows the limit of 2^56 elements", show(type).text);
    return JIT_OK;
}

jit_spec spec_of(const Type *type) {
    jit_spec spec = {.dtype = type->dtype, .rank = type->rank};
    for (int i = 0; i < type->rank; i++) spec.shape[i] = max64(size_at(type, i), JIT_DYNAMIC);
    return spec;
}
