#include "convert.h"

// Only the edges of a value that we cannot hold matter, since no claimed node touches it.
static jit_spec spec_or_stand_in(const Value *value) {
    return value && value->spec.dtype ? value->spec : (jit_spec){.dtype = JIT_U8};
}

static jit_id add_initializer(const Converter *converter, const Value *value) {
    Scope *scope = converter->scope;
    const OrtValue *initializer = NULL;
    jit_spec spec;
    ORT(ValueInfo_GetInitializerValue, value->info, &initializer);
    jit_tensor tensor = read_tensor(scope, initializer, &spec);
    return converter->add_constant(converter->graph, &tensor);
}

jit_id convert_value(const Converter *converter, Value *value) {
    jit_spec spec = spec_or_stand_in(value);
    if (value->id) return value->id;
    return value->id = value->is_constant
                           ? add_initializer(converter, value)
                           : jit_graph_input(converter->graph, value->name, spec.dtype, spec.rank, spec.shape);
}

// Asked for nothing, ReadOpAttr fails and gives the size. A string's bytes come with no terminator.
static void *read_bytes(Scope *scope, const OrtOpAttr *attr, OrtOpAttrType type, size_t *size) {
    ort->ReleaseStatus(ort->ReadOpAttr(attr, type, NULL, 0, size));
    char *bytes = NEW(char, *size + 1);
    if (*size) ORT(ReadOpAttr, attr, type, bytes, *size, size);
    return bytes;
}

static void release_value(void *value) { ort->ReleaseValue(value); }

static jit_id add_tensor_attr(const Converter *converter, const OrtOpAttr *attr) {
    Scope *scope = converter->scope;
    OrtValue *value = NULL;
    jit_spec spec;
    ORT(OpAttr_GetTensorAttributeAsOrtValue, attr, &value);
    scope_own(scope, release_value, value);
    jit_tensor tensor = read_tensor(scope, value, &spec);
    return jit_graph_constant(converter->graph, &tensor);
}

// One of another type, such as a subgraph, gets no kind, which the graph refuses.
static jit_attr convert_attr(const Converter *converter, const OrtOpAttr *attr) {
    Scope *scope = converter->scope;
    const char *name = NULL;
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    ORT(OpAttr_GetName, attr, &name);
    ORT(OpAttr_GetType, attr, &type);
    if (type == ORT_OP_ATTR_TENSOR) return jit_attr_value(name, add_tensor_attr(converter, attr));
    if (type < ORT_OP_ATTR_INT || type > ORT_OP_ATTR_STRING) return (jit_attr){.name = name};
    size_t size = 0;
    const void *data = read_bytes(scope, attr, type, &size);
    switch (type) {
    case ORT_OP_ATTR_INT: return jit_attr_int(name, *(const int64_t *)data);
    case ORT_OP_ATTR_FLOAT: return jit_attr_float(name, *(const float *)data);
    case ORT_OP_ATTR_INTS: return jit_attr_ints(name, data, (int32_t)(size / sizeof(int64_t)));
    case ORT_OP_ATTR_FLOATS: return jit_attr_floats(name, data, (int32_t)(size / sizeof(float)));
    default: return jit_attr_string(name, data);
    }
}

static void name_outputs(jit_graph *graph, const Node *node, jit_id first) {
    EACH_GIVEN (output, node->outputs) {
        jit_id result = jit_graph_result(graph, first, (size_t)(output - node->outputs.items));
        (*output)->id = jit_graph_name(graph, result, (*output)->name);
    }
}

void convert_node(const Converter *converter, const Node *node) {
    Scope *scope = converter->scope;
    jit_id *inputs = NEW(jit_id, node->inputs.count);
    EACH_GIVEN (input, node->inputs) inputs[input - node->inputs.items] = convert_value(converter, *input);
    READ_LIST(OrtOpAttr, sources, attr_count, Node_GetNumAttributes, Node_GetAttributes, node->source);
    jit_attr *attrs = NEW(jit_attr, attr_count);
    for (size_t i = 0; i < attr_count; i++) attrs[i] = convert_attr(converter, sources[i]);
    jit_id first = jit_graph_apply_onnx(converter->graph, node->op, node->version, inputs, node->inputs.count, attrs,
                                        attr_count, node->outputs.count);
    name_outputs(converter->graph, node, first);
}

// Its constants tie it to no other node, and would have to be loaded.
void convert_foreign_node(const Converter *converter, const Node *node) {
    Scope *scope = converter->scope;
    jit_id *inputs = NEW(jit_id, node->inputs.count);
    size_t input_count = 0;
    EACH_GIVEN (input, node->inputs)
        if (!(*input)->is_constant) inputs[input_count++] = convert_value(converter, *input);
    jit_spec *outputs = NEW(jit_spec, node->outputs.count);
    for (size_t i = 0; i < node->outputs.count; i++) outputs[i] = spec_or_stand_in(node->outputs.items[i]);
    if (!node->outputs.count) return;
    jit_id first =
        jit_graph_apply_foreign(converter->graph, node->op, inputs, input_count, outputs, node->outputs.count);
    name_outputs(converter->graph, node, first);
}
