// AttributeProto, as one of our attributes.
#include "lib/formats/onnx/importer.h"

#include "lib/base/text.h"

enum {
    ONE_FLOAT = 2,
    ONE_INT = 3,
    ONE_STRING = 4,
    ONE_TENSOR = 5,
    MANY_FLOATS = 7,
    MANY_INTS = 8,
    MANY_STRINGS = 9,
    KIND = 20,
    REFERENCE = 21,
    ONE_SPARSE_TENSOR = 22
};
enum {
    KIND_FLOAT = 1,
    KIND_INT = 2,
    KIND_STRING = 3,
    KIND_TENSOR = 4,
    KIND_FLOATS = 6,
    KIND_INTS = 7,
    KIND_STRINGS = 8,
    KIND_SPARSE_TENSOR = 11
};

// A value of a type that no converter takes gets no kind, so nothing can read it and its node is refused.
static Attr read_value(Importer *im, Field message) {
    Reader *r = im->reader;
    Tensor tensor;
    switch (field_of(r, message, KIND).number) {
    case KIND_INT: return INT_ATTR(NULL, (int64_t)field_of(r, message, ONE_INT).number);
    case KIND_FLOAT:
        return FLOAT_ATTR(NULL, scalar_load(JIT_F32, &(uint64_t){field_of(r, message, ONE_FLOAT).number}).f);
    case KIND_STRING: return STRING_ATTR(NULL, string_of(r, message, ONE_STRING));
    case KIND_STRINGS: {
        if (strcmp(string_of(r, message, ATTRIBUTE_NAME), "activations") != 0) return (Attr){0};
        Text list = {.arena = r->arena};
        EACH_FIELD (item, r, message, MANY_STRINGS)
            text_printf(&list, "%s%s", list.size ? "," : "", text_of(r->arena, item));
        return STRING_ATTR(NULL, text_string(&list));
    }
    case KIND_INTS: {
        int64_t *ints = NEW(r->arena, int64_t, read_numbers(r, message, MANY_INTS, 0, NULL, 0));
        return INTS_ATTR(NULL, ints, (int)read_numbers(r, message, MANY_INTS, 0, ints, sizeof *ints));
    }
    case KIND_FLOATS:
        tensor = tensor_create(r->arena, &FIXED_TYPE(JIT_F32, read_numbers(r, message, MANY_FLOATS, 4, NULL, 0)));
        read_numbers(r, message, MANY_FLOATS, 4, tensor.data, sizeof(float));
        break;
    case KIND_TENSOR: return LATE_ATTR(NULL, read_constant(r, im->graph, field_of(r, message, ONE_TENSOR)));
    case KIND_SPARSE_TENSOR: read_sparse_tensor(r, field_of(r, message, ONE_SPARSE_TENSOR), &tensor); break;
    default: return (Attr){0};
    }
    return LATE_ATTR(NULL, r->error->status ? NULL : graph_constant(im->graph, &tensor));
}

bool read_attr(Importer *im, const Map *given, Field message, Attr *attr) {
    Field reference = field_of(im->reader, message, REFERENCE);
    const Attr *referred = reference.size ? map_get(given, reference.data, reference.size) : NULL;
    if (reference.size && !referred) return false;
    *attr = referred ? *referred : read_value(im, message);
    if (attr->kind == ATTR_LATE && attr->tensor && attr->tensor->producer->graph != im->graph) // given to a subgraph
        attr->tensor = first_output(graph_add_copy(im->graph, attr->tensor->producer, NULL));
    attr->name = string_of(im->reader, message, ATTRIBUTE_NAME);
    return true;
}
