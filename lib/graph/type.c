#include "lib/graph/type.h"

#include "lib/base/arithmetic.h"

#include <inttypes.h>
#include <stdio.h>

bool type_is_static(const Type *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (type->dim[axis] < 0) return false;
    return type->rank >= 0;
}

bool type_is_too_large(const Type *type) {
    int64_t product = 1;
    for (int axis = 0; axis < type->rank; axis++)
        if (__builtin_mul_overflow(product, max64(type->dim[axis], 1), &product)) return true;
    return product > MAX_ELEMENTS;
}

bool type_same_shape(const Type *a, const Type *b) {
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dim[axis] != b->dim[axis]) return false;
    return true;
}

bool type_equal(const Type *a, const Type *b) { return a->dtype == b->dtype && type_same_shape(a, b); }

bool type_may_equal(const Type *a, const Type *b) {
    if (a->dtype != b->dtype) return false;
    if (a->rank < 0 || b->rank < 0) return true;
    for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++)
        if (a->dim[axis] >= 0 && b->dim[axis] >= 0 && a->dim[axis] != b->dim[axis]) return false;
    return a->rank == b->rank;
}

int64_t type_elements(const Type *type) {
    int64_t product = 1;
    for (int axis = 0; axis < type->rank; axis++) product *= type->dim[axis];
    return product;
}

int64_t type_bytes(const Type *type) { return type_elements(type) * dtype_size(type->dtype); }

void type_row_major_strides(const Type *type, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= max64(type->dim[axis], 1);
    }
}

TypeText show(const Type *type) {
    TypeText shown;
    char *end = shown.text + sizeof shown.text;
    char *at = shown.text + snprintf(shown.text, sizeof shown.text, "%s[", dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++) {
        const char *comma = axis ? ", " : "";
        int64_t dim = type->dim[axis];
        at += dim < 0 ? snprintf(at, (size_t)(end - at), "%s?", comma)
                      : snprintf(at, (size_t)(end - at), "%s%" PRId64, comma, dim);
    }
    snprintf(at, (size_t)(end - at), "%s]", type->rank < 0 ? "..." : type->rank ? "" : "()");
    return shown;
}

Tensor tensor_create(Arena *owner, const Type *type) {
    Blob *blob = blob_create(owner, (size_t)type_bytes(type));
    return (Tensor){*type, blob->data, blob};
}

Scalar tensor_get(const Tensor *tensor, int64_t index) {
    return scalar_load(tensor->type.dtype, (const char *)tensor->data + index * dtype_size(tensor->type.dtype));
}

void tensor_set(const Tensor *tensor, int64_t index, Scalar value) {
    scalar_store(tensor->type.dtype, (char *)tensor->data + index * dtype_size(tensor->type.dtype), value);
}
