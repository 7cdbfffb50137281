// A tensor's dtype and shape, and tensors whose elements are known.
#pragma once

#include "lib/base/blob.h"
#include "lib/base/list.h"
#include "lib/graph/dim.h"
#include "lib/graph/dtype.h"

// Until a graph is specialized, a dim may be unknown: the number JIT_DYNAMIC, or below that a named dim (see
// graph_named_dim). A type is *static* once all of its dims are known, and *fixed* if they are also numbers.
typedef struct {
    jit_dtype dtype;
    int rank; // JIT_DYNAMIC when even that waits for run time
    Dim dim[JIT_MAX_RANK];
} Type;

// A type with no dtype, from its dims: SHAPE(batch, dim_of(1)).
#define SHAPE(...) ((Type){.rank = COUNT_OF(((Dim[]){__VA_ARGS__})), .dim = {__VA_ARGS__}})
Type fixed_type(jit_dtype dtype, int rank, const int64_t *sizes);
// The same from a list of numbers: FIXED_TYPE(JIT_F32, 4, 6).
#define FIXED_TYPE(dtype, ...)                                                                                         \
    (*(Type[]){fixed_type(dtype, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})})

static inline bool dim_is_known(Dim dim) { return dim.hint >= 0; }

// ---- These leave no guard.

bool type_is_static(const Type *type);
bool type_is_fixed(const Type *type);
bool type_surely_same_shape(const Type *a, const Type *b);
Dim type_count(const Type *type); // of a static type's elements
// For choices that only affect speed: the count of elements if every symbolic dim had one typical size.
double type_typical_elements(const Type *type);

// ---- These compare dims.

bool type_is_too_large(const Type *type);
bool type_is_empty(const Type *type);     // static, with no elements
bool may_be_one_number(const Type *type); // it has one element, or is not static
bool type_same_shape(const Type *a, const Type *b);
bool type_equal(const Type *a, const Type *b);
bool type_may_equal(const Type *a, const Type *b); // nothing that is known of them differs

// ---- These ask for numbers.

static inline int64_t size_at(const Type *type, int axis) { return dim_size(type->dim[axis]); }
typedef struct {
    int64_t at[JIT_MAX_RANK];
} AxisSizes;
AxisSizes sizes_of(const Type *type);
const int64_t *copy_sizes(Arena *arena, const Type *type);
int64_t type_elements(const Type *type); // of a static type, like the next two
int64_t type_bytes(const Type *type);
void type_row_major_strides(const Type *type, int64_t *strides);

// For messages, as in `show(type).text`: "f32[8, ?]", with the sizes of this request.
typedef struct {
    char text[16 + 22 * JIT_MAX_RANK];
} TypeText;
TypeText show(const Type *type);

// Row-major elements somewhere within a blob, not always aligned. The type is fixed.
typedef struct {
    Type type;
    void *data;
    Blob *blob;
} Tensor;

Tensor tensor_create(Arena *owner, const Type *type);   // uninitialized
Tensor tensor_copy(Arena *owner, const Tensor *tensor); // aligned
Scalar tensor_get(const Tensor *tensor, int64_t index);
void tensor_set(const Tensor *tensor, int64_t index, Scalar value);
