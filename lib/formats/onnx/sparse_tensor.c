// SparseTensorProto, read as the dense tensor that it stands for.
#include "lib/formats/onnx/reader.h"

enum { SPARSE_INDICES = 2, SPARSE_DIMS = 3 };

// An entry's index is its row-major position, or one coordinate for each axis. Returns -1 if it is out of range.
static int64_t position_of(const Tensor *indices, int64_t entry, const Type *dense) {
    Type space = indices->type.rank == 1 ? FIXED_TYPE(0, type_elements(dense)) : *dense;
    int64_t position = 0;
    for (int axis = 0; axis < space.rank; axis++) {
        int64_t index = tensor_get(indices, entry * space.rank + axis).i;
        if (index < 0 || index >= size_at(&space, axis)) return -1;
        position = position * size_at(&space, axis) + index;
    }
    return position;
}

jit_status read_sparse_tensor(Reader *reader, Field message, Tensor *tensor) {
    Field listed = field_of(reader, message, SPARSE_VALUES);
    const char *name = string_of(reader, listed, TENSOR_NAME);
    Tensor values, indices = {.type = FIXED_TYPE(JIT_I64, 0)};
    TRY(read_tensor_proto(reader, listed, &values));
    int64_t count = type_elements(&values.type);
    if (count) TRY(read_tensor_proto(reader, field_of(reader, message, SPARSE_INDICES), &indices));
    Type dense = {.dtype = values.type.dtype};
    TRY(read_shape(reader, message, SPARSE_DIMS, name, &dense));
    if (!dtype_in(indices.type.dtype, INTEGERS) ||
        !type_same_shape(&indices.type,
                         &(Type){.rank = indices.type.rank == 1 ? 1 : 2, .dim = {dim_of(count), dim_of(dense.rank)}}))
        return refuse_file(reader, JIT_ERR_FORMAT, "sparse tensor '%s' of %s has indices of %s for values of %s", name,
                           show(&dense).text, show(&indices.type).text, show(&values.type).text);
    *tensor = tensor_create(reader->arena, &dense);
    memset(tensor->data, 0, tensor->blob->size);
    for (int64_t entry = 0; entry < count; entry++) {
        int64_t position = position_of(&indices, entry, &dense);
        if (position < 0)
            return refuse_file(reader, JIT_ERR_FORMAT, "sparse tensor '%s' has an index outside %s", name,
                               show(&dense).text);
        tensor_set(tensor, position, tensor_get(&values, entry));
    }
    return JIT_OK;
}
