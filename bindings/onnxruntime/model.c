#include "model.h"

#include <search.h>
#include <string.h>

static jit_dtype dtype_of(ONNXTensorElementDataType type) {
#define FROM(theirs, ours) [ONNX_TENSOR_ELEMENT_DATA_TYPE_##theirs] = JIT_##ours
    static const jit_dtype dtypes[] = {FROM(BOOL, BOOL),  FROM(INT8, I8),     FROM(INT16, I16),     FROM(INT32, I32),
                                       FROM(INT64, I64),  FROM(UINT8, U8),    FROM(UINT16, U16),    FROM(UINT32, U32),
                                       FROM(UINT64, U64), FROM(FLOAT16, F16), FROM(BFLOAT16, BF16), FROM(FLOAT, F32),
                                       FROM(DOUBLE, F64)};
    return type < sizeof dtypes / sizeof *dtypes ? dtypes[type] : 0;
}

static jit_spec read_spec(Scope *scope, const OrtTensorTypeAndShapeInfo *info) {
    ONNXTensorElementDataType type = 0;
    size_t rank = 0;
    ORT(GetTensorElementType, info, &type);
    ORT(GetDimensionsCount, info, &rank);
    if (rank > JIT_MAX_RANK) return (jit_spec){0};
    jit_spec spec = {.dtype = dtype_of(type), .rank = (int32_t)rank};
    ORT(GetDimensions, info, spec.shape, rank);
    return spec;
}

static void release_shape(void *info) { ort->ReleaseTensorTypeAndShapeInfo(info); }

jit_tensor read_tensor(Scope *scope, const OrtValue *value, jit_spec *spec) {
    OrtTensorTypeAndShapeInfo *info = NULL;
    const void *data = NULL;
    ORT(GetTensorTypeAndShape, value, &info);
    scope_own(scope, release_shape, info);
    *spec = read_spec(scope, info);
    ORT(GetTensorData, value, &data);
    return (jit_tensor){(void *)data, spec->shape, NULL, spec->rank, spec->dtype};
}

// ONNX Runtime holds no inner value to its declared sizes, and models often carry stale ones, so neither do we.
// It gives an unknown rank as 0.
static jit_spec declared_spec(Scope *scope, const OrtValueInfo *info) {
    const OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    ONNXType kind = ONNX_TYPE_UNKNOWN;
    OrtStatus *untyped = ort->GetValueInfoTypeInfo(info, &type);
    if (untyped)
        ort->ReleaseStatus(untyped);
    else
        ORT(GetOnnxTypeFromTypeInfo, type, &kind);
    if (kind != ONNX_TYPE_TENSOR) return (jit_spec){0};
    ORT(CastTypeInfoToTensorInfo, type, &tensor);
    jit_spec spec = read_spec(scope, tensor);
    for (int i = 0; i < spec.rank; i++) spec.shape[i] = JIT_DYNAMIC;
    if (!spec.rank) spec.rank = JIT_DYNAMIC;
    return spec;
}

static int compare_names(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static Value *read_value(Scope *scope, Model *model, const OrtValueInfo *info) {
    const char *name = NULL;
    ORT(GetValueInfoName, info, &name);
    Value **known = tfind(&name, &model->values, compare_names);
    if (known) return *known;
    Value *value = NEW(Value, 1);
    *value = (Value){.name = name, .info = info, .spec = declared_spec(scope, info)};
    ORT(ValueInfo_IsConstantInitializer, info, &value->is_constant);
    ORT(ValueInfo_IsGraphOutput, info, &value->is_graph_output);
    if (!tsearch(value, &model->values, compare_names)) scope_fail(scope, ORT_FAIL, "out of memory");
    return value;
}

static void append_values(Scope *scope, Model *model, const OrtValueInfo **infos, size_t count, Values *values) {
    for (size_t i = 0; i < count; i++)
        values->items[values->count++] = infos[i] ? read_value(scope, model, infos[i]) : NULL;
}

Node read_node(Scope *scope, Model *model, const OrtNode *source) {
    READ_LIST(OrtValueInfo, inputs, input_count, Node_GetNumInputs, Node_GetInputs, source);
    READ_LIST(OrtValueInfo, captures, capture_count, Node_GetNumImplicitInputs, Node_GetImplicitInputs, source);
    READ_LIST(OrtValueInfo, outputs, output_count, Node_GetNumOutputs, Node_GetOutputs, source);
    Node node = {source, .inputs.items = NEW(Value *, input_count + capture_count),
                 .outputs.items = NEW(Value *, output_count)};
    append_values(scope, model, inputs, input_count, &node.inputs);
    append_values(scope, model, captures, capture_count, &node.inputs);
    append_values(scope, model, outputs, output_count, &node.outputs);
    const char *domain = NULL, *provider = NULL;
    ORT(Node_GetOperatorType, source, &node.op);
    ORT(Node_GetSinceVersion, source, &node.version);
    ORT(Node_GetDomain, source, &domain);
    ORT(Node_GetEpName, source, &provider);
    node.is_open = !*domain && !(provider && *provider);
    return node;
}

static void keep_value(void *value) { (void)value; }
static void release_tree(void *model) { tdestroy(((Model *)model)->values, keep_value); }

Model *read_model(Scope *scope, const OrtGraph *graph) {
    READ_LIST(OrtNode, sources, count, Graph_GetNumNodes, Graph_GetNodes, graph);
    Model *model = NEW(Model, 1);
    scope_own(scope, release_tree, model);
    *model = (Model){.nodes = NEW(Node, count), .node_count = count};
    for (size_t i = 0; i < count; i++) model->nodes[i] = read_node(scope, model, sources[i]);
    return model;
}
