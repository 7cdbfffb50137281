// A tensor's dtype and shape, and tensors whose elements are known.
#pragma once

#include "lib/base/blob.h"
#include "lib/graph/dtype.h"

// A dim is a size, JIT_DYNAMIC, or below that a named dim: see graph_named_dim.
typedef struct {
    jit_dtype dtype;
    int rank; // JIT_DYNAMIC when even that waits for run time
    int64_t dim[JIT_MAX_RANK];
} Type;

// No product of a static type's non-zero dims exceeds this, so sums of a few sizes in bytes cannot overflow.
#define MAX_ELEMENTS ((int64_t)1 << 56)

bool type_is_static(const Type *type);
bool type_is_too_large(const Type *type);
bool type_same_shape(const Type *a, const Type *b);
bool type_equal(const Type *a, const Type *b);
bool type_may_equal(const Type *a, const Type *b); // nothing that is known of them differs
int64_t type_elements(const Type *type);           // of a static type, like the next two
int64_t type_bytes(const Type *type);
void type_row_major_strides(const Type *type, int64_t *strides);

// For messages, as in `show(type).text`: "f32[8, ?]".
typedef struct {
    char text[16 + 22 * JIT_MAX_RANK];
} TypeText;
TypeText show(const Type *type);

// Row-major elements somewhere within a blob, not always aligned.
typedef struct {
    Type type;
    void *data;
    Blob *blob;
} Tensor;

Tensor tensor_create(Arena *owner, const Type *type); // uninitialized
Scalar tensor_get(const Tensor *tensor, int64_t index);
void tensor_set(const Tensor *tensor, int64_t index, Scalar value);
