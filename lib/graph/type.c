#include "lib/graph/type.h"

#include "lib/base/arithmetic.h"

#include <inttypes.h>
#include <stdio.h>

Type fixed_type(jit_dtype dtype, int rank, const int64_t *sizes) {
    Type type = {.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++) type.dim[axis] = dim_of(sizes[axis]);
    return type;
}

bool type_is_static(const Type *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (!dim_is_known(type->dim[axis])) return false;
    return type->rank >= 0;
}

bool type_is_fixed(const Type *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (!dim_is_number(type->dim[axis])) return false;
    return type_is_static(type);
}

bool type_surely_same_shape(const Type *a, const Type *b) {
    for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++)
        if (!dim_surely_equal(a->dim[axis], b->dim[axis])) return false;
    return a->rank == b->rank;
}

bool type_may_equal(const Type *a, const Type *b) {
    if (a->dtype != b->dtype) return false;
    if (a->rank < 0 || b->rank < 0) return true;
    for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++)
        if (dim_is_known(a->dim[axis]) && dim_is_known(b->dim[axis]) && !dim_equal(a->dim[axis], b->dim[axis]))
            return false;
    return a->rank == b->rank;
}

Dim type_count(const Type *type) {
    Dim product = dim_of(1);
    for (int axis = 0; axis < type->rank; axis++) product = dim_mul(product, type->dim[axis]);
    return product;
}

double type_typical_elements(const Type *type) {
    enum { TYPICAL_SIZE = 1024 };
    double product = 1;
    for (int axis = 0; axis < type->rank; axis++)
        product *= dim_is_number(type->dim[axis]) ? (double)type->dim[axis].hint : TYPICAL_SIZE;
    return product;
}

// Making the product is the guard, since no expression may pass the limit.
bool type_is_too_large(const Type *type) {
    Dim product = dim_of(1);
    for (int axis = 0; axis < type->rank; axis++)
        if (dim_less(0, type->dim[axis])) product = dim_mul(product, type->dim[axis]);
    return dim_less(MAX_ELEMENTS, product);
}

bool type_is_empty(const Type *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (dim_equal(type->dim[axis], 0)) return type_is_static(type);
    return false;
}

bool may_be_one_number(const Type *type) { return !type_is_static(type) || dim_equal(type_count(type), 1); }

bool type_same_shape(const Type *a, const Type *b) {
    for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++)
        if (!dim_equal(a->dim[axis], b->dim[axis])) return false;
    return a->rank == b->rank;
}

bool type_equal(const Type *a, const Type *b) { return a->dtype == b->dtype && type_same_shape(a, b); }

AxisSizes sizes_of(const Type *type) {
    AxisSizes sizes = {0};
    for (int axis = 0; axis < type->rank; axis++) sizes.at[axis] = size_at(type, axis);
    return sizes;
}

const int64_t *copy_sizes(Arena *arena, const Type *type) {
    return COPY(arena, int64_t, sizes_of(type).at, max64(type->rank, 1));
}

int64_t type_elements(const Type *type) {
    int64_t product = 1;
    for (int axis = 0; axis < type->rank; axis++) product *= size_at(type, axis);
    return product;
}

int64_t type_bytes(const Type *type) { return type_elements(type) * dtype_size(type->dtype); }

void type_row_major_strides(const Type *type, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= max64(size_at(type, axis), 1);
    }
}

TypeText show(const Type *type) {
    TypeText shown;
    char *end = shown.text + sizeof shown.text;
    char *at = shown.text + snprintf(shown.text, sizeof shown.text, "%s[", dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++) {
        const char *comma = axis ? ", " : "";
        int64_t dim = type->dim[axis].hint;
        at += dim < 0 ? snprintf(at, (size_t)(end - at), "%s?", comma)
                      : snprintf(at, (size_t)(end - at), "%s%" PRId64, comma, dim);
    }
    snprintf(at, (size_t)(end - at), "%s]", type->rank < 0 ? "..." : type->rank ? "" : "()");
    return shown;
}

Tensor tensor_create(Arena *owner, const Type *type) {
    Blob *blob = blob_create(owner, (size_t)type_bytes(type));
    return (Tensor){fixed_type(type->dtype, type->rank, sizes_of(type).at), blob->data, blob};
}

Tensor tensor_copy(Arena *owner, const Tensor *tensor) {
    Tensor copy = tensor_create(owner, &tensor->type);
    if (copy.blob->size) memcpy(copy.data, tensor->data, copy.blob->size);
    return copy;
}

Scalar tensor_get(const Tensor *tensor, int64_t index) {
    return scalar_load(tensor->type.dtype, (const char *)tensor->data + index * dtype_size(tensor->type.dtype));
}

void tensor_set(const Tensor *tensor, int64_t index, Scalar value) {
    scalar_store(tensor->type.dtype, (char *)tensor->data + index * dtype_size(tensor->type.dtype), value);
}
