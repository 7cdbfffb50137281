// A .npy file is a magic string, a version, a header's length, the header, which is a Python dict, and the elements.
#include "lib/formats/npy.h"

#include "lib/base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { LENGTH_AT = 8, DATA_ALIGNMENT = 64 };

static const char *const descriptions[LAST_DTYPE + 1] = {
    [JIT_BOOL] = "b1", [JIT_I8] = "i1",  [JIT_I16] = "i2", [JIT_I32] = "i4", [JIT_I64] = "i8",
    [JIT_U8] = "u1",   [JIT_U16] = "u2", [JIT_U32] = "u4", [JIT_U64] = "u8", [JIT_F16] = "f2",
    [JIT_BF16] = "V2", [JIT_F32] = "f4", [JIT_F64] = "f8",
};

typedef struct {
    Type type;
    bool is_big_endian, is_column_major;
} Header;

static const char *skip_spaces(const char *at) { return at + strspn(at, " \t"); }

// Where the key's value starts, or "" if the dict lacks it.
static const char *value_of(const char *dict, const char *key) {
    const char *at = strstr(dict, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? skip_spaces(at + 1) : "";
}

static jit_status read_dtype(const char *at, Header *header, jit_error *error) {
    if (*at == '[') return fail(error, JIT_ERR_UNSUPPORTED, "structured arrays are not supported");
    if (*at != '\'' && *at != '"') return fail(error, JIT_ERR_FORMAT, "the header has no dtype");
    const char *whole = at + 1, *code = whole + strspn(whole, "<>|=");
    header->is_big_endian = *whole == '>';
    for (int dtype = FIRST_DTYPE; dtype <= LAST_DTYPE; dtype++)
        if (!strncmp(code, descriptions[dtype], 2) && code[2] == *at) header->type.dtype = (jit_dtype)dtype;
    if (header->type.dtype) return JIT_OK;
    return fail(error, JIT_ERR_UNSUPPORTED, "dtype '%.*s' is not supported; only bools, integers and real floats are",
                (int)strcspn(whole, "'\""), whole);
}

static jit_status read_shape(const char *at, Type *type, jit_error *error) {
    if (*at != '(') return fail(error, JIT_ERR_FORMAT, "the header has no shape");
    for (at = skip_spaces(at + 1); *at != ')'; at += strspn(at, "L, ")) { // Python 2 wrote 3L
        if (*at < '0' || *at > '9') return fail(error, JIT_ERR_FORMAT, "the header's shape is malformed");
        if (type->rank == JIT_MAX_RANK)
            return fail(error, JIT_ERR_LIMIT, "the rank is past the limit of %d", JIT_MAX_RANK);
        char *end;
        type->dim[type->rank++] = dim_of(strtoll(at, &end, 10));
        at = end;
    }
    if (type_is_too_large(type)) return fail(error, JIT_ERR_LIMIT, "the size overflows the limit of 2^56 elements");
    return JIT_OK;
}

static jit_status read_header(const char *dict, Header *header, jit_error *error) {
    TRY(read_dtype(value_of(dict, "descr"), header, error));
    const char *order = value_of(dict, "fortran_order");
    header->is_column_major = !strncmp(order, "True", 4);
    if (!header->is_column_major && strncmp(order, "False", 5) != 0)
        return fail(error, JIT_ERR_FORMAT, "the header has no fortran_order");
    return read_shape(value_of(dict, "shape"), &header->type, error);
}

// Where the element with this row-major index lies in a column-major file.
static int64_t column_major_index(const Type *type, int64_t index) {
    int64_t position = 0;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        position = position * size_at(type, axis) + index % size_at(type, axis);
        index /= size_at(type, axis);
    }
    return position;
}

static Tensor to_native(Arena *arena, const Header *header, const char *elements) {
    Tensor tensor = tensor_create(arena, &header->type);
    int size = dtype_size(tensor.type.dtype);
    char *to = tensor.data;
    for (int64_t i = 0, count = type_elements(&tensor.type); i < count; i++) {
        const char *from = elements + size * (header->is_column_major ? column_major_index(&tensor.type, i) : i);
        for (int byte = 0; byte < size; byte++) *to++ = from[header->is_big_endian ? size - 1 - byte : byte];
    }
    return tensor;
}

static jit_status read_file(Arena *arena, Blob *file, Tensor *tensor, jit_error *error) {
    char *bytes = file->data;
    if (!file->size) return fail(error, JIT_ERR_FORMAT, "the file is empty");
    if (memcmp(bytes, MAGIC, file->size < NPY_MAGIC_SIZE ? file->size : NPY_MAGIC_SIZE) != 0)
        return fail(error, JIT_ERR_FORMAT, "not a .npy file%s", *bytes == 'P' ? "; unpack a .npz archive first" : "");
    if (file->size < LENGTH_AT + sizeof(uint32_t))
        return fail(error, JIT_ERR_FORMAT, "the file is cut off in its header");
    int version = (unsigned char)bytes[NPY_MAGIC_SIZE];
    if (version < 1 || version > 3)
        return fail(error, JIT_ERR_UNSUPPORTED, ".npy version %d is not supported; 1 to 3 are", version);
    jit_dtype length_dtype = version == 1 ? JIT_U16 : JIT_U32;
    size_t dict_at = LENGTH_AT + (size_t)dtype_size(length_dtype);
    size_t data_at = dict_at + scalar_load(length_dtype, bytes + LENGTH_AT).u;
    if (data_at > file->size) return fail(error, JIT_ERR_FORMAT, "the file is cut off in its header");

    Header header = {0};
    TRY(read_header(arena_string(arena, bytes + dict_at, data_at - dict_at), &header, error));
    if (file->size - data_at < (size_t)type_bytes(&header.type))
        return fail(error, JIT_ERR_FORMAT, "the file is cut off: %s needs %" PRId64 " bytes of data, and it has %zu",
                    show(&header.type).text, type_bytes(&header.type), file->size - data_at);
    bool is_ready = !header.is_big_endian && !header.is_column_major && data_at % sizeof(double) == 0;
    *tensor = is_ready ? (Tensor){header.type, bytes + data_at, file} : to_native(arena, &header, bytes + data_at);
    return JIT_OK;
}

bool starts_as_npy(Bytes head) { return head.size >= NPY_MAGIC_SIZE && !memcmp(head.data, MAGIC, NPY_MAGIC_SIZE); }

jit_status parse_npy(Arena *arena, const char *name, Blob *file, Tensor *tensor, jit_error *error) {
    jit_error cause;
    return read_file(arena, file, tensor, &cause) ? fail(error, cause.status, "%s: %s", name, cause.message) : JIT_OK;
}

jit_status load_npy(Arena *arena, const char *path, Tensor *tensor, jit_error *error) {
    Blob *file;
    TRY(blob_map(arena, path, SIZE_MAX, &file, error));
    return parse_npy(arena, path, file, tensor, error);
}

FileToWrite npy_file(Arena *arena, const char *path, const Tensor *tensor) {
    const Type *type = &tensor->type;
    Text header = {.arena = arena};
    text_append(&header, MAGIC "\1\0\0\0", LENGTH_AT + sizeof(uint16_t));
    size_t dict_at = header.size;
    text_printf(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                dtype_size(type->dtype) > 1 ? '<' : '|', descriptions[type->dtype]);
    for (int axis = 0; axis < type->rank; axis++)
        text_printf(&header, "%s%" PRId64, axis ? ", " : "", size_at(type, axis));
    text_put(&header, type->rank == 1 ? ",), }" : "), }");
    while ((header.size + 1) % DATA_ALIGNMENT) text_put(&header, " ");
    text_put(&header, "\n");
    scalar_store(JIT_U16, header.data + LENGTH_AT, (Scalar){.u = header.size - dict_at});
    Bytes parts[] = {{header.data, header.size}, {tensor->data, (size_t)type_bytes(type)}};
    return (FileToWrite){path, COPY(arena, Bytes, parts, COUNT_OF(parts)), COUNT_OF(parts)};
}
