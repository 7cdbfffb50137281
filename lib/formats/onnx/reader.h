// Reading protocol buffers in place. A reader keeps its first error, and after it every message seems empty.
#pragma once

#include "lib/base/map.h"
#include "lib/formats/onnx.h"
#include "lib/formats/onnx/narrow.h"

#include <pb_decode.h>

#define MAX_ONNX_BYTES ((size_t)2 << 30)

typedef struct {
    Arena *arena;
    jit_error *error;
    Blob *file;
    const char *folder; // of external data; may be NULL
    const char *store;  // the folder that the model's path really leads into, if it has a path
    Map external;       // mapped files by their real paths
    Graph *graph;       // lists those files
    Map narrow_types;   // of the graph's values
    Map sequences;      // that some of them stand for
} Reader;

// A number, or the bytes of a string, a message or a packed list. A field that is absent has tag 0.
typedef struct {
    uint32_t tag;
    uint64_t number;
    const uint8_t *data;
    size_t size;
} Field;

__attribute__((format(printf, 3, 4))) jit_status refuse_file(Reader *reader, jit_status status, const char *format,
                                                             ...);

// Takes fields off the front of `rest` up to the next with this tag.
Field next_field(Reader *reader, Field *rest, uint32_t tag);
#define EACH_FIELD(field, reader, message, number)                                                                     \
    for (Field rest_##field = (message), field; ((field) = next_field(reader, &rest_##field, number)).tag;)

Field field_of(Reader *reader, Field message, uint32_t tag); // the last, which is the one that counts
const char *text_of(Arena *arena, Field field);
const char *string_of(Reader *reader, Field message, uint32_t tag);
// A repeated number, packed or not. `width` is 4 or 8 for fixed ones and 0 for varints. Stores the low `size` bytes of
// each unless `numbers` is NULL, and returns how many there are.
int64_t read_numbers(Reader *reader, Field message, uint32_t tag, int width, void *numbers, int size);

typedef jit_status TensorReader(Reader *reader, Field message, Tensor *tensor);
TensorReader read_tensor_proto, read_sparse_tensor;
// A TensorProto as a value of `graph`. It may have a narrow type. NULL if it is refused.
Value *read_constant(Reader *reader, Graph *graph, Field message);
// Fills the rank and dims of `type` from the repeated field `tag` of the tensor called `name`.
jit_status read_shape(Reader *reader, Field message, uint32_t tag, const char *name, Type *type);
const char *data_type_name(Arena *arena, uint64_t data_type); // of one that has no dtype
jit_dtype read_dtype(Reader *reader, uint64_t data_type, const char *owner);
enum { TENSOR_DATA_TYPE = 2, TENSOR_NAME = 8, SPARSE_VALUES = 1 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 }; // of StringStringEntryProto

// The cause to report for an input that nothing reads.
const char *unread_input(Arena *arena, const OnnxNode *node, int index);

static inline Field whole_file(const Reader *reader) {
    return (Field){.data = reader->file->data, .size = reader->file->size};
}
