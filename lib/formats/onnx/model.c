// ModelProto: the graph's initializers, inputs and outputs, around its nodes.
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/formats/onnx/importer.h"
#include "lib/formats/onnx/sequence.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

// Field numbers of onnx.proto.
enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_DOMAIN = 4, MODEL_VERSION = 5, MODEL_DOC = 6, MODEL_GRAPH = 7 };
enum { MODEL_METADATA = 14, GRAPH_NAME = 2, GRAPH_DOC = 10 };
enum { INFO_TYPE = 2, TYPE_TENSOR = 1, ELEMENT_TYPE = 1, SHAPE = 2, SHAPE_DIM = 1, DIM_VALUE = 1, DIM_NAME = 2 };

static int64_t declared_size(Reader *r, Field dim) {
    Field size = field_of(r, dim, DIM_VALUE);
    return size.tag && size.number <= INT64_MAX ? (int64_t)size.number : JIT_DYNAMIC;
}

static int64_t read_dim(Reader *r, Field dim, Graph *graph) {
    int64_t size = declared_size(r, dim);
    const char *name = string_of(r, dim, DIM_NAME);
    if (size != JIT_DYNAMIC) return size;
    return *name && strcmp(name, "?") != 0 ? graph_named_dim(graph, name) : JIT_DYNAMIC;
}

static Field tensor_type_of(Reader *r, Field info) { return field_of(r, field_of(r, info, INFO_TYPE), TYPE_TENSOR); }

// One that declares no type at all may still be a tensor.
static void require_tensor(Reader *r, Field info) {
    if (field_of(r, info, INFO_TYPE).size && !tensor_type_of(r, info).tag)
        refuse_file(r, JIT_ERR_UNSUPPORTED, "'%s' is not a tensor, as a model's inputs and outputs must be",
                    string_of(r, info, INFO_NAME));
}

static Type read_type(Reader *r, Field info, Graph *graph) {
    const char *name = string_of(r, info, INFO_NAME);
    Field tensor = tensor_type_of(r, info), shape = field_of(r, tensor, SHAPE);
    Type type = {.dtype = read_dtype(r, field_of(r, tensor, ELEMENT_TYPE).number, name)};
    EACH_FIELD (dim, r, shape, SHAPE_DIM) {
        if (type.rank < JIT_MAX_RANK)
            type.dim[type.rank++] = dim_of(read_dim(r, dim, graph));
        else
            refuse_file(r, JIT_ERR_LIMIT, "'%s' is past the limit of rank %d", name, JIT_MAX_RANK);
    }
    if (!shape.tag) type.rank = JIT_DYNAMIC;
    return type;
}

// Before IR version 4 every initializer had to be listed as an input, and was a constant all the same.
static void add_default(Importer *im, Scope *scope, Field info) {
    Reader *r = im->reader;
    Field key = field_of(r, info, INFO_NAME), shape = field_of(r, tensor_type_of(r, info), SHAPE);
    Value *value = bound_value(scope, key);
    if (!value || !value_constant(value) || im->ir_version < 4) return;
    int64_t sizes[JIT_MAX_RANK];
    int rank = 0;
    EACH_FIELD (dim, r, shape, SHAPE_DIM) {
        int64_t size = declared_size(r, dim);
        if (rank < JIT_MAX_RANK) sizes[rank++] = size;
    }
    Attr attrs[] = {STRING_ATTR("name", text_of(r->arena, key)), INTS_ATTR("shape", sizes, rank)};
    Value *input = APPLY_WITH(im->graph, OP_DEFAULT_INPUT, VALUES(value), attrs, shape.tag ? 2 : 1);
    if (input) input->name = value->name;
    bind_value(im, scope, key, input);
}

static void add_input(Importer *im, Scope *scope, Field info) {
    Reader *r = im->reader;
    Field key = field_of(r, info, INFO_NAME);
    if (find_name(scope, key)) {
        add_default(im, scope, info);
        return;
    }
    require_tensor(r, info);
    Type type = read_type(r, info, im->graph);
    bind_value(im, scope, key, graph_parameter(im->graph, text_of(r->arena, key), &type));
}

// A declared shape binds nothing: exporters leave that of their example there, and editors that of the old model. It is
// kept only as metadata, with a line for each dim.
static void note_declared_shape(Reader *r, Field info, Graph *graph) {
    Text lines = {.arena = graph->arena};
    EACH_FIELD (dim, r, field_of(r, tensor_type_of(r, info), SHAPE), SHAPE_DIM) {
        int64_t size = declared_size(r, dim);
        if (size != JIT_DYNAMIC)
            text_printf(&lines, "%" PRId64 "\n", size);
        else
            text_printf(&lines, "%s\n", string_of(r, dim, DIM_NAME));
    }
    const char *key = arena_printf(graph->arena, "onnx:shape:%s", string_of(r, info, INFO_NAME));
    if (lines.size) PUSH(graph->arena, &graph->metadata, (Setting){key, text_string(&lines)});
}

static void add_output(Importer *im, Scope *scope, Field info) {
    Reader *r = im->reader;
    const char *name = string_of(r, info, INFO_NAME);
    Value *value = look_up(im, scope, field_of(r, info, INFO_NAME));
    graph_result(im->graph, name, value);
    note_declared_shape(r, info, im->graph);
    if (!value) refuse_file(r, JIT_ERR_FORMAT, "output '%s' has no value", name);
    if (sequence_behind(&r->sequences, value)) refuse_file(r, JIT_ERR_UNSUPPORTED, "output '%s' is a sequence", name);
    uint64_t data_type = field_of(r, tensor_type_of(r, info), ELEMENT_TYPE).number;
    const NarrowType *narrow = narrow_type_of(&r->narrow_types, value);
    if (narrow) data_type = (uint64_t)narrow->data_type;
    jit_dtype declared = data_type ? read_dtype(r, data_type, name) : 0;
    if (value && declared && declared != value->type.dtype)
        refuse_file(r, JIT_ERR_DTYPE, "output '%s' is declared as %s, but is %s", name, dtype_name(declared),
                    show(&value->type).text);
}

static void add_metadata(Graph *graph, const char *name, Field value) {
    if (value.tag) PUSH(graph->arena, &graph->metadata, (Setting){name, text_of(graph->arena, value)});
}

static void read_metadata(Reader *r, Field model, Field main, Graph *graph) {
    enum { MOST_ENTRIES = 65536 };
    add_metadata(graph, "onnx:producer_name", field_of(r, model, MODEL_PRODUCER));
    add_metadata(graph, "onnx:domain", field_of(r, model, MODEL_DOMAIN));
    add_metadata(graph, "onnx:description", field_of(r, model, MODEL_DOC));
    add_metadata(graph, "onnx:graph_name", field_of(r, main, GRAPH_NAME));
    add_metadata(graph, "onnx:graph_description", field_of(r, main, GRAPH_DOC));
    Field version = field_of(r, model, MODEL_VERSION);
    if (version.tag)
        PUSH(graph->arena, &graph->metadata,
             (Setting){"onnx:version", arena_printf(graph->arena, "%" PRId64, (int64_t)version.number)});
    int count = 0;
    EACH_FIELD (entry, r, model, MODEL_METADATA) {
        if (++count > MOST_ENTRIES)
            refuse_file(r, JIT_ERR_LIMIT, "the metadata is past the limit of %d entries", MOST_ENTRIES);
        PUSH(graph->arena, &graph->metadata,
             (Setting){text_of(graph->arena, field_of(r, entry, ENTRY_KEY)),
                       text_of(graph->arena, field_of(r, entry, ENTRY_VALUE))});
    }
}

static void read_model(Importer *im) {
    Reader *r = im->reader;
    Field model = whole_file(r), graph = field_of(r, model, MODEL_GRAPH);
    if (!graph.tag)
        refuse_file(r, JIT_ERR_FORMAT,
                    model.size ? "the file holds no graph: it is cut off or not an ONNX model" : "the file is empty");
    im->ir_version = field_of(r, model, MODEL_IR_VERSION).number;
    read_metadata(r, model, graph, im->graph);
    read_bodies(im, model, graph);
    im->graph->dim_names_are_labels = true; // exporters give unrelated dims one name, and ONNX Runtime lets them differ
    Scope scope = {.body = &im->main};
    EACH_FIELD (tensor, r, graph, GRAPH_INITIALIZER) bind_initializer(im, &scope, tensor);
    EACH_FIELD (tensor, r, graph, GRAPH_SPARSE_INITIALIZER) bind_initializer(im, &scope, tensor);
    EACH_FIELD (info, r, graph, GRAPH_INPUT) add_input(im, &scope, info);
    EACH_FIELD (info, r, graph, GRAPH_OUTPUT) require_tensor(r, info);
    add_nodes(im, &scope);
    EACH_FIELD (info, r, graph, GRAPH_OUTPUT) add_output(im, &scope, info);
    if (!im->graph->results.count) refuse_file(r, JIT_ERR_FORMAT, "the model has no outputs");
}

static jit_status import(Graph *graph, Reader reader, jit_error *error) {
    reader.arena = arena_create(graph->arena);
    reader.error = &graph->error;
    reader.graph = graph;
    if (reader.file->size > MAX_ONNX_BYTES) refuse_file(&reader, JIT_ERR_LIMIT, "the model is past the limit of 2 GiB");
    read_model(&(Importer){.reader = &reader, .graph = graph});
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
