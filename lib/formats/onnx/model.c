// ModelProto: values by name, nodes in order, and model-local functions inlined at each call.
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/formats/onnx/reader.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

// Field numbers of onnx.proto.
enum { MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_FUNCTION = 25, OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_OP = 4, NODE_ATTRIBUTE = 5, NODE_DOMAIN = 7, NODE_OVERLOAD = 8 };
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13
};
enum {
    KEY = 1,
    ONE_FLOAT = 2,
    ONE_INT = 3,
    ONE_STRING = 4,
    ONE_TENSOR = 5,
    MANY_FLOATS = 7,
    MANY_INTS = 8,
    KIND = 20,
    REFERENCE = 21
};
enum { KIND_FLOAT = 1, KIND_INT = 2, KIND_STRING = 3, KIND_TENSOR = 4, KIND_FLOATS = 6, KIND_INTS = 7 };
enum {
    INFO_NAME = 1,
    INFO_TYPE = 2,
    TYPE_TENSOR = 1,
    ELEMENT_TYPE = 1,
    SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_VALUE = 1,
    DIM_NAME = 2
};

enum { MAX_CALL_DEPTH = 256 };

typedef struct {
    Field message;
    int expanded_count; // of its nodes; 0 until they are counted
} LocalFunction;

typedef struct {
    Reader *reader;
    Graph *graph;
    Map functions, lacking;
    Text lacking_list;
} Importer;

// The graph, or one call of a function.
typedef struct {
    Map values, attrs;
    int64_t opset;
    int depth;
} Scope;

typedef LIST(Attr) AttrList;

static void bind(Importer *im, Scope *scope, Field name, Value *value) {
    if (!name.size || !value) return;
    *map_slot(im->reader->arena, &scope->values, name.data, name.size) = value;
    if (!scope->depth && !value->name) value->name = text_of(im->graph->arena, name);
}

static Value *find(const Scope *scope, Field name) {
    return name.size ? map_get(&scope->values, name.data, name.size) : NULL;
}

static Value *look_up(Importer *im, const Scope *scope, Field name) {
    Value *value = find(scope, name);
    if (!value)
        refuse_file(im->reader, JIT_ERR_FORMAT, "'%s' is used before it is defined", text_of(im->reader->arena, name));
    return value;
}

static int64_t read_opset(Reader *r, Field message, uint32_t tag, int64_t opset) {
    EACH_FIELD (entry, r, message, tag) {
        const char *domain = string_of(r, entry, OPSET_DOMAIN);
        if (!*domain || !strcmp(domain, "ai.onnx")) opset = (int64_t)field_of(r, entry, OPSET_VERSION).number;
    }
    return opset;
}

static const char *qualified_name(Reader *r, Field message, uint32_t domain, uint32_t name, uint32_t overload) {
    const char *prefix = string_of(r, message, domain), *suffix = string_of(r, message, overload);
    return arena_printf(r->arena, "%s%s%s%s%s", prefix, *prefix ? "." : "", string_of(r, message, name),
                        *suffix ? ":" : "", suffix);
}

static LocalFunction *callee(Importer *im, Field node) {
    if (!im->functions.count) return NULL;
    const char *name = qualified_name(im->reader, node, NODE_DOMAIN, NODE_OP, NODE_OVERLOAD);
    return map_get(&im->functions, name, strlen(name));
}

static bool may_call(Importer *im, int depth) {
    return depth < MAX_CALL_DEPTH ||
           !refuse_file(im->reader, JIT_ERR_LIMIT, "functions nest past the limit of %d", MAX_CALL_DEPTH);
}

// With every call expanded, so that a huge model is refused before any of it is built.
static int count_nodes(Importer *im, Field body, uint32_t tag, int depth) {
    int count = 0;
    EACH_FIELD (node, im->reader, body, tag) {
        LocalFunction *function = callee(im, node);
        if (function && !function->expanded_count && may_call(im, depth))
            function->expanded_count = 1 + count_nodes(im, function->message, FUNCTION_NODE, depth + 1);
        if (im->reader->error->status) break;
        count += function ? function->expanded_count : 1;
        if (count > MAX_OPERATORS)
            refuse_file(im->reader, JIT_ERR_LIMIT, "the model is past the limit of %d operators", MAX_OPERATORS);
    }
    return count;
}

static void list_lacking(Importer *im, Field body, uint32_t tag, int64_t opset) {
    Reader *r = im->reader;
    count_nodes(im, body, tag, 0);
    EACH_FIELD (node, r, body, tag) {
        const char *op = string_of(r, node, NODE_OP), *domain = string_of(r, node, NODE_DOMAIN);
        if (onnx_supports(op, domain, opset) || callee(im, node)) continue;
        const char *name = qualified_name(r, node, NODE_DOMAIN, NODE_OP, NODE_OVERLOAD);
        void **listed = map_slot(r->arena, &im->lacking, name, strlen(name) + 1);
        if (*listed) continue;
        *listed = im;
        text_printf(&im->lacking_list, "%s%s", im->lacking_list.size ? ", " : "", name);
        if (onnx_supports(op, domain, ONNX_NEWEST_OPSET)) text_printf(&im->lacking_list, " of opset %" PRId64, opset);
    }
}

static Value *read_constant(Importer *im, Field message) {
    Tensor tensor;
    return read_tensor_proto(im->reader, message, &tensor) ? NULL : graph_constant(im->graph, &tensor);
}

// Absent if it is of a kind that no supported op takes.
static Attr read_attr(Importer *im, const Scope *scope, Field message) {
    Reader *r = im->reader;
    const char *name = string_of(r, message, KEY);
    Field reference = field_of(r, message, REFERENCE);
    if (reference.size) {
        const Attr *given = map_get(&scope->attrs, reference.data, reference.size);
        Attr attr = given ? *given : (Attr){0};
        attr.name = name;
        return attr;
    }
    switch (field_of(r, message, KIND).number) {
    case KIND_INT: return INT_ATTR(name, (int64_t)field_of(r, message, ONE_INT).number);
    case KIND_FLOAT:
        return FLOAT_ATTR(name, scalar_load(JIT_F32, &(uint64_t){field_of(r, message, ONE_FLOAT).number}).f);
    case KIND_STRING: return STRING_ATTR(name, string_of(r, message, ONE_STRING));
    case KIND_TENSOR: return LATE_ATTR(name, read_constant(im, field_of(r, message, ONE_TENSOR)));
    case KIND_INTS: {
        int64_t *ints = NEW(r->arena, int64_t, read_numbers(r, message, MANY_INTS, 0, NULL, 0));
        return INTS_ATTR(name, ints, (int)read_numbers(r, message, MANY_INTS, 0, ints, sizeof *ints));
    }
    case KIND_FLOATS: {
        Tensor list = tensor_create(r->arena, &(Type){JIT_F32, 1, {read_numbers(r, message, MANY_FLOATS, 4, NULL, 0)}});
        read_numbers(r, message, MANY_FLOATS, 4, list.data, sizeof(float));
        return LATE_ATTR(name, graph_constant(im->graph, &list));
    }
    default: return (Attr){.name = name};
    }
}

static void offer_attr(Arena *arena, Scope *scope, Attr attr) {
    if (attr.kind) *map_slot(arena, &scope->attrs, attr.name, strlen(attr.name)) = COPY(arena, Attr, &attr, 1);
}

static void add_nodes(Importer *im, Scope *scope, Field body, uint32_t tag);

static void lower_function_call(Importer *im, const Scope *caller, Field function, const OnnxNode *call,
                                Value **outputs) {
    Reader *r = im->reader;
    Scope scope = {.opset = read_opset(r, function, FUNCTION_OPSET, caller->opset), .depth = caller->depth + 1};
    if (!may_call(im, caller->depth)) return;
    EACH_FIELD (fallback, r, function, FUNCTION_DEFAULT) offer_attr(r->arena, &scope, read_attr(im, &scope, fallback));
    for (int i = 0; i < call->attr_count; i++) offer_attr(r->arena, &scope, call->attrs[i]);
    int input = 0, output = 0;
    EACH_FIELD (name, r, function, FUNCTION_INPUT)
        if (input < call->input_count) bind(im, &scope, name, call->inputs[input++]);
    add_nodes(im, &scope, function, FUNCTION_NODE);
    EACH_FIELD (name, r, function, FUNCTION_OUTPUT)
        if (output < call->output_count) outputs[output++] = look_up(im, &scope, name);
}

static void add_node(Importer *im, Scope *scope, Field message) {
    Reader *r = im->reader;
    Arena *lasting = im->graph->arena;
    Origin *origin = NEW(lasting, Origin, 1);
    origin->op = text_of(lasting, field_of(r, message, NODE_OP));
    im->graph->origin = origin;
    OnnxNode node = {.op_type = origin->op, .domain = string_of(r, message, NODE_DOMAIN), .opset = scope->opset};
    ValueList inputs = {0};
    AttrList attrs = {0};
    // In a function, an input that the caller omitted has a name but no value.
    EACH_FIELD (name, r, message, NODE_INPUT)
        PUSH(r->arena, &inputs, name.size && !scope->depth ? look_up(im, scope, name) : find(scope, name));
    EACH_FIELD (attr, r, message, NODE_ATTRIBUTE) PUSH(r->arena, &attrs, read_attr(im, scope, attr));
    int position = 0;
    EACH_FIELD (name, r, message, NODE_OUTPUT) {
        if (!position++) origin->name = text_of(lasting, name);
        if (name.size || !strcmp(node.op_type, "Split")) node.output_count = position; // Split counts its omitted parts
    }
    node.inputs = inputs.items;
    node.input_count = inputs.count;
    node.attrs = attrs.items;
    node.attr_count = attrs.count;
    Value **outputs = NEW(r->arena, Value *, position);
    const LocalFunction *function = callee(im, message);
    if (function)
        lower_function_call(im, scope, function->message, &node, outputs);
    else
        onnx_add_node(im->graph, &node, outputs);
    im->graph->origin = NULL;
    EACH_FIELD (name, r, message, NODE_OUTPUT) bind(im, scope, name, *outputs++);
}

static void add_nodes(Importer *im, Scope *scope, Field body, uint32_t tag) {
    EACH_FIELD (node, im->reader, body, tag) add_node(im, scope, node);
}

// A named dim is declared in `graph`, or is merely dynamic if that is NULL.
static int64_t read_dim(Reader *r, Field dim, Graph *graph) {
    Field size = field_of(r, dim, DIM_VALUE);
    const char *name = string_of(r, dim, DIM_NAME);
    if (size.tag && size.number <= INT64_MAX) return (int64_t)size.number;
    return graph && *name && strcmp(name, "?") != 0 ? graph_named_dim(graph, name) : JIT_DYNAMIC;
}

static Field tensor_type_of(Reader *r, Field info) { return field_of(r, field_of(r, info, INFO_TYPE), TYPE_TENSOR); }

static Type read_type(Reader *r, Field info, Graph *graph) {
    const char *name = string_of(r, info, INFO_NAME);
    Field tensor = tensor_type_of(r, info), shape = field_of(r, tensor, SHAPE);
    Type type = {.dtype = read_dtype(r, field_of(r, tensor, ELEMENT_TYPE).number, name)};
    EACH_FIELD (dim, r, shape, SHAPE_DIM) {
        if (type.rank < JIT_MAX_RANK)
            type.dim[type.rank++] = read_dim(r, dim, graph);
        else
            refuse_file(r, JIT_ERR_LIMIT, "'%s' is past the limit of rank %d", name, JIT_MAX_RANK);
    }
    if (!shape.tag) type.rank = JIT_DYNAMIC;
    return type;
}

static void add_input(Importer *im, Scope *scope, Field info) {
    Reader *r = im->reader;
    Field key = field_of(r, info, INFO_NAME);
    if (find(scope, key)) return; // an initializer
    Type type = read_type(r, info, im->graph);
    bind(im, scope, key, graph_parameter(im->graph, text_of(r->arena, key), &type));
}

// A declared size does not bind one that is dynamic: exporters leave the sizes of their example there.
static void add_output(Importer *im, const Scope *scope, Field info) {
    Reader *r = im->reader;
    const char *name = string_of(r, info, INFO_NAME);
    Value *value = look_up(im, scope, field_of(r, info, INFO_NAME));
    graph_result(im->graph, name, value);
    if (!value || !field_of(r, tensor_type_of(r, info), ELEMENT_TYPE).number) return;
    Type declared = read_type(r, info, NULL);
    if (!r->error->status && !type_may_equal(&declared, &value->type))
        refuse_file(r, declared.dtype == value->type.dtype ? JIT_ERR_SHAPE : JIT_ERR_DTYPE,
                    "output '%s' is declared as %s, but is %s", name, show(&declared).text, show(&value->type).text);
}

static void read_model(Importer *im) {
    Reader *r = im->reader;
    Field model = whole_file(r), graph = field_of(r, model, MODEL_GRAPH);
    if (!graph.tag)
        refuse_file(r, JIT_ERR_FORMAT,
                    model.size ? "the file holds no graph: it is cut off or not an ONNX model" : "the file is empty");
    if (!field_of(r, model, MODEL_OPSET).tag)
        refuse_file(r, JIT_ERR_FORMAT, "the file names no opset: it may be cut off");
    Scope scope = {.opset = read_opset(r, model, MODEL_OPSET, ONNX_NEWEST_OPSET)};
    EACH_FIELD (function, r, model, MODEL_FUNCTION) {
        const char *name = qualified_name(r, function, FUNCTION_DOMAIN, FUNCTION_NAME, FUNCTION_OVERLOAD);
        *map_slot(r->arena, &im->functions, name, strlen(name)) =
            COPY(r->arena, LocalFunction, &(LocalFunction){.message = function}, 1);
    }
    list_lacking(im, graph, GRAPH_NODE, scope.opset);
    EACH_FIELD (function, r, model, MODEL_FUNCTION)
        list_lacking(im, function, FUNCTION_NODE, read_opset(r, function, FUNCTION_OPSET, scope.opset));
    if (im->lacking.count)
        refuse_file(r, JIT_ERR_UNSUPPORTED,
                    "unsupported ops: %.800s; the ONNX Runtime plugin runs such a model and fuses the rest",
                    text_string(&im->lacking_list));
    EACH_FIELD (tensor, r, graph, GRAPH_INITIALIZER)
        bind(im, &scope, field_of(r, tensor, TENSOR_NAME), read_constant(im, tensor));
    EACH_FIELD (info, r, graph, GRAPH_INPUT) add_input(im, &scope, info);
    add_nodes(im, &scope, graph, GRAPH_NODE);
    EACH_FIELD (info, r, graph, GRAPH_OUTPUT) add_output(im, &scope, info);
    if (!im->graph->results.count) refuse_file(r, JIT_ERR_FORMAT, "the model has no outputs");
}

static jit_status import(Graph *graph, Reader reader, jit_error *error) {
    reader.arena = arena_create(graph->arena);
    reader.error = &graph->error;
    reader.graph = graph;
    if (reader.file->size > MAX_ONNX_BYTES) refuse_file(&reader, JIT_ERR_LIMIT, "the model is past the limit of 2 GiB");
    read_model(&(Importer){.reader = &reader, .graph = graph, .lacking_list = {.arena = reader.arena}});
    arena_release(reader.arena);
    return graph_status(graph, error);
}

jit_status onnx_parse(Graph *graph, Blob *model, const char *folder, jit_error *error) {
    return import(graph, (Reader){.file = model, .folder = folder}, error);
}

jit_status onnx_load(Graph *graph, const char *path, jit_error *error) {
    Reader reader = {.folder = path_folder(graph->arena, path)};
    TRY(blob_map(graph->arena, path, MAX_ONNX_BYTES, &reader.file, error));
    char real[PATH_MAX];
    if (realpath(path, real)) reader.store = path_folder(graph->arena, real);
    if (!import(graph, reader, NULL)) return JIT_OK;
    return fail(error, graph->error.status, "%s: %s", path, graph->error.message);
}
