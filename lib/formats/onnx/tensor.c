// TensorProto: elements in the file, in typed lists or in an external file.
#include "lib/base/file.h"
#include "lib/formats/onnx/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pb_encode.h>
#include <stdlib.h>

enum {
    DIMS = 1,
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    INT64_DATA = 7,
    RAW_DATA = 9,
    DOUBLE_DATA = 10,
    UINT64_DATA = 11,
    EXTERNAL_DATA = 13,
    DATA_LOCATION = 14
};

static const struct {
    int data_type;
    uint32_t list;
    int width;
} encodings[] = {
    [JIT_F32] = {1, FLOAT_DATA, 4},   [JIT_U8] = {2, INT32_DATA, 0},    [JIT_I8] = {3, INT32_DATA, 0},
    [JIT_U16] = {4, INT32_DATA, 0},   [JIT_I16] = {5, INT32_DATA, 0},   [JIT_I32] = {6, INT32_DATA, 0},
    [JIT_I64] = {7, INT64_DATA, 0},   [JIT_BOOL] = {9, INT32_DATA, 0},  [JIT_F16] = {10, INT32_DATA, 0},
    [JIT_F64] = {11, DOUBLE_DATA, 8}, [JIT_U32] = {12, UINT64_DATA, 0}, [JIT_U64] = {13, UINT64_DATA, 0},
    [JIT_BF16] = {16, INT32_DATA, 0},
};

jit_dtype onnx_dtype(int64_t data_type) {
    for (int dtype = FIRST_DTYPE; dtype <= LAST_DTYPE; dtype++)
        if (encodings[dtype].data_type == data_type) return (jit_dtype)dtype;
    return 0;
}

const char *data_type_name(Arena *arena, uint64_t data_type) {
    static const char *const lacking[] = {[0] = "UNDEFINED", [8] = "STRING",      [14] = "COMPLEX64",
                                          "COMPLEX128",      [27] = "FLOAT6E2M3", "FLOAT6E3M2"};
    if (narrow_type((int64_t)data_type)) return narrow_type((int64_t)data_type)->name;
    return data_type < COUNT_OF(lacking) && lacking[data_type] ? lacking[data_type]
                                                               : arena_printf(arena, "%" PRIu64, data_type);
}

jit_dtype read_dtype(Reader *reader, uint64_t data_type, const char *owner) {
    jit_dtype dtype = onnx_dtype((int64_t)data_type);
    if (narrow_type((int64_t)data_type))
        refuse_file(reader, JIT_ERR_UNSUPPORTED,
                    "'%s' has ONNX data type %s, which is supported only for dense tensors inside a model", owner,
                    data_type_name(reader->arena, data_type));
    else if (!dtype)
        refuse_file(reader, JIT_ERR_UNSUPPORTED,
                    "'%s' has ONNX data type %s; only tensors of bool, 8- to 64-bit integers and 16- to 64-bit floats "
                    "are supported",
                    owner, data_type_name(reader->arena, data_type));
    return dtype;
}

static Blob *map_once(Reader *reader, const char *path) {
    void **mapped = map_slot(reader->arena, &reader->external, path, strlen(path));
    Blob *blob = NULL;
    if (!*mapped && !blob_map(reader->arena, path, SIZE_MAX, &blob, reader->error)) {
        *mapped = blob;
        PUSH(reader->graph->arena, &reader->graph->weight_files, copy_name(reader->graph->arena, path));
    }
    return *mapped;
}

// Links are resolved before the check, so one leads only where the model itself lies. In the Hugging Face hub's cache,
// both are links into another folder.
static Blob *map_external(Reader *reader, const char *location) {
    char root[PATH_MAX], path[PATH_MAX];
    if (!reader->folder)
        refuse_file(reader, JIT_ERR_IO, "external data '%s' needs the model's folder", location);
    else if (!realpath(reader->folder, root) ||
             !realpath(*location == '/' ? location : arena_printf(reader->arena, "%s/%s", root, location), path))
        refuse_file(reader, JIT_ERR_IO, "external data '%s': %s", location, strerror(errno));
    else if (!path_is_within(path, root) && !(reader->store && path_is_within(path, reader->store)))
        refuse_file(reader, JIT_ERR_FORMAT, "external data '%s' is outside the model's folder", location);
    else
        return map_once(reader, path);
    return NULL;
}

static uint64_t read_byte_count(Reader *reader, const char *name, const char *key, const char *digits) {
    if (digits[strspn(digits, "0123456789")])
        refuse_file(reader, JIT_ERR_FORMAT, "the %s of tensor '%s' is '%s', not a number of bytes", key, name, digits);
    return strtoull(digits, NULL, 10);
}

static jit_status read_external(Reader *reader, Field message, const char *name, Tensor *tensor) {
    const char *location = "";
    uint64_t offset = 0, bytes = (uint64_t)type_bytes(&tensor->type), length = 0; // 0 is as good as none
    EACH_FIELD (entry, reader, message, EXTERNAL_DATA) {
        const char *key = string_of(reader, entry, ENTRY_KEY), *value = string_of(reader, entry, ENTRY_VALUE);
        if (!strcmp(key, "location")) location = value;
        if (!strcmp(key, "offset")) offset = read_byte_count(reader, name, key, value);
        if (!strcmp(key, "length")) length = read_byte_count(reader, name, key, value);
    }
    tensor->blob = map_external(reader, location);
    if (!tensor->blob) return reader->error->status;
    if ((length && length < bytes) || offset > tensor->blob->size || bytes > tensor->blob->size - offset)
        return refuse_file(reader, JIT_ERR_FORMAT, "external data '%s' is too short for tensor '%s'", location, name);
    tensor->data = (char *)tensor->blob->data + offset;
    return reader->error->status;
}

jit_status read_shape(Reader *reader, Field message, uint32_t tag, const char *name, Type *type) {
    int64_t rank = read_numbers(reader, message, tag, 0, NULL, 0);
    if (rank > JIT_MAX_RANK)
        return refuse_file(reader, JIT_ERR_LIMIT, "tensor '%s' is past the limit of rank %d", name, JIT_MAX_RANK);
    int64_t sizes[JIT_MAX_RANK] = {0};
    read_numbers(reader, message, tag, 0, sizes, sizeof *sizes);
    *type = fixed_type(type->dtype, (int)rank, sizes);
    if (!type_is_static(type) || type_is_too_large(type))
        refuse_file(reader, JIT_ERR_LIMIT, "tensor '%s' has a size that is negative or overflows", name);
    return reader->error->status;
}

static jit_status read_elements(Reader *reader, Field message, const char *name, Type type, Tensor *tensor) {
    Field raw = field_of(reader, message, RAW_DATA);
    *tensor = (Tensor){type, (void *)raw.data, reader->file};
    if (field_of(reader, message, DATA_LOCATION).number) return read_external(reader, message, name, tensor);
    uint32_t list = encodings[type.dtype].list;
    int width = encodings[type.dtype].width, size = dtype_size(type.dtype);
    int64_t bytes = raw.size ? (int64_t)raw.size : size * read_numbers(reader, message, list, width, NULL, 0);
    if (bytes != type_bytes(&type))
        return refuse_file(reader, JIT_ERR_FORMAT, "tensor '%s' of %s holds %" PRId64 " bytes, not %" PRId64, name,
                           show(&type).text, bytes, type_bytes(&type));
    if (raw.size) return reader->error->status;
    *tensor = tensor_create(reader->arena, &type);
    read_numbers(reader, message, list, width, tensor->data, size);
    return reader->error->status;
}

jit_status read_tensor_proto(Reader *reader, Field message, Tensor *tensor) {
    const char *name = string_of(reader, message, TENSOR_NAME);
    Type type = {.dtype = read_dtype(reader, field_of(reader, message, TENSOR_DATA_TYPE).number, name)};
    TRY(read_shape(reader, message, DIMS, name, &type));
    return read_elements(reader, message, name, type, tensor);
}

// A narrow type's typed list holds a packed byte in each entry, as that of u8 does.
Value *read_constant(Reader *reader, Graph *graph, Field message) {
    const NarrowType *narrow = narrow_type((int64_t)field_of(reader, message, TENSOR_DATA_TYPE).number);
    Tensor tensor;
    if (!narrow) return read_tensor_proto(reader, message, &tensor) ? NULL : graph_constant(graph, &tensor);
    const char *name = string_of(reader, message, TENSOR_NAME);
    Type shape = {.dtype = narrow->carrier};
    if (read_shape(reader, message, DIMS, name, &shape) ||
        read_elements(reader, message, name, packed_type(narrow, &shape), &tensor))
        return NULL;
    return noted_as(&reader->narrow_types, decoded_tensor(graph_constant(graph, &tensor), narrow, &shape), narrow);
}

jit_status onnx_read_tensor(Arena *owner, const char *path, Tensor *tensor, const char **name, jit_error *error) {
    jit_error cause = {0};
    Reader reader = {.arena = owner, .error = &cause};
    TRY(blob_read(owner, path, MAX_ONNX_BYTES, &reader.file, error));
    if (!reader.file->size) return fail(error, JIT_ERR_FORMAT, "%s: the file is empty", path);
    if (read_tensor_proto(&reader, whole_file(&reader), tensor))
        return fail(error, cause.status, "%s: %s", path, cause.message);
    if (name) *name = string_of(&reader, whole_file(&reader), TENSOR_NAME);
    if ((uintptr_t)tensor->data % (size_t)dtype_size(tensor->type.dtype)) *tensor = tensor_copy(owner, tensor);
    return JIT_OK;
}

static void write_field(pb_ostream_t *stream, pb_wire_type_t wire, uint32_t tag, int64_t number) {
    pb_encode_tag(stream, wire, tag);
    pb_encode_varint(stream, (uint64_t)number);
}

Blob *onnx_tensor_header(Arena *owner, const Type *type, const char *name) {
    enum { LONGEST_FIELD = 11 };
    size_t length = name ? strlen(name) : 0;
    Blob *header = blob_create(owner, length + (size_t)LONGEST_FIELD * (JIT_MAX_RANK + 3));
    pb_ostream_t stream = pb_ostream_from_buffer(header->data, header->size);
    for (int axis = 0; axis < type->rank; axis++) write_field(&stream, PB_WT_VARINT, DIMS, size_at(type, axis));
    write_field(&stream, PB_WT_VARINT, TENSOR_DATA_TYPE, encodings[type->dtype].data_type);
    write_field(&stream, PB_WT_STRING, TENSOR_NAME, (int64_t)length);
    pb_write(&stream, (const pb_byte_t *)name, length);
    write_field(&stream, PB_WT_STRING, RAW_DATA, type_bytes(type));
    header->size = stream.bytes_written;
    return header;
}
