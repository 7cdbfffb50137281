// The ONNX operators that we import, and adding one node through that table.
#include "lib/formats/onnx/converters.h"
#include "lib/formats/onnx/reader.h"

#include <stdlib.h>

// One attribute's name in ONNX and here, and ONNX's default where ours differs.
typedef struct {
    const char *theirs, *ours;
    Attr fallback;
} Rename;

enum { MAX_RENAMES = 3 };

typedef struct {
    const char *op_type;
    int since, inputs; // the first opset with today's meaning, and the inputs that must be given
    OpCode code;
    Converter *convert; // NULL: the op on the same inputs, with attributes renamed
    Rename renames[MAX_RENAMES];
} Row;

// clang-format off
#define SAME(name) {.theirs = #name, .ours = #name}
#define AS(from, to) {.theirs = #from, .ours = #to}
#define OR_INT(from, to, value) {#from, #to, {.kind = ATTR_INT, .i = (value)}}
#define DIRECT(type, opset, count, op, ...) {#type, opset, count, OP_##op, .renames = {__VA_ARGS__}}
#define PLAIN(type, opset, count, op) {#type, opset, count, .code = OP_##op}
#define BY(type, opset, count, op, how) {#type, opset, count, OP_##op, .convert = convert_##how}
#define ARG_ATTRS OR_INT(axis, axis, 0), OR_INT(keepdims, keepdims, 1), AS(select_last_index, last)

static const Row rows[] = { // in strcmp's order
    PLAIN(Abs, 1, 1, ABS),
    PLAIN(Acos, 1, 1, ACOS),
    PLAIN(Acosh, 1, 1, ACOSH),
    PLAIN(Add, 1, 2, ADD),
    PLAIN(And, 1, 2, LOGICAL_AND),
    DIRECT(ArgMax, 1, 1, ARGMAX, ARG_ATTRS),
    DIRECT(ArgMin, 1, 1, ARGMIN, ARG_ATTRS),
    PLAIN(Asin, 1, 1, ASIN),
    PLAIN(Asinh, 1, 1, ASINH),
    PLAIN(Atan, 1, 1, ATAN),
    PLAIN(Atanh, 1, 1, ATANH),
    BY(Attention, 23, 3, ATTENTION, attention),
    BY(BatchNormalization, 6, 5, BATCH_NORM, batch_norm),
    BY(BitShift, 11, 2, BITWISE_LEFT_SHIFT, bit_shift),
    PLAIN(BitwiseAnd, 1, 2, BITWISE_AND),
    PLAIN(BitwiseNot, 1, 1, BITWISE_INVERT),
    PLAIN(BitwiseOr, 1, 2, BITWISE_OR),
    PLAIN(BitwiseXor, 1, 2, BITWISE_XOR),
    BY(Cast, 6, 1, ASTYPE, cast),
    BY(CastLike, 15, 2, ASTYPE, cast_like),
    PLAIN(Ceil, 1, 1, CEIL),
    DIRECT(Celu, 1, 1, CELU, SAME(alpha)),
    BY(Clip, 1, 1, CLIP, clip),
    DIRECT(Concat, 1, 1, CONCAT, OR_INT(axis, axis, 1)),
    BY(Constant, 1, 0, CONSTANT, constant),
    BY(ConstantOfShape, 9, 1, BROADCAST_TO, constant_of_shape),
    PLAIN(Cos, 1, 1, COS),
    PLAIN(Cosh, 1, 1, COSH),
    BY(CumSum, 11, 2, CUMULATIVE_SUM, cumsum),
    DIRECT(DepthToSpace, 1, 1, DEPTH_TO_SPACE, AS(blocksize, block_size), SAME(mode)),
    BY(DequantizeLinear, 10, 2, DEQUANTIZE, quantization),
    BY(Div, 1, 2, DIVIDE, div),
    BY(Dropout, 7, 1, IDENTITY, dropout),
    DIRECT(Elu, 1, 1, ELU, SAME(alpha)),
    PLAIN(Equal, 1, 2, EQUAL),
    PLAIN(Erf, 1, 1, ERF),
    PLAIN(Exp, 1, 1, EXP),
    BY(Expand, 8, 2, EXPAND, with_list),
    BY(Flatten, 1, 1, FLATTEN, flatten),
    PLAIN(Floor, 1, 1, FLOOR),
    DIRECT(Gather, 1, 2, TAKE, SAME(axis)),
    DIRECT(GatherElements, 11, 2, GATHER_ELEMENTS, SAME(axis)),
    DIRECT(GatherND, 11, 2, GATHER_ND, SAME(batch_dims)),
    BY(Gelu, 20, 1, GELU, gelu),
    BY(Gemm, 1, 2, MATMUL, gemm),
    BY(GlobalAveragePool, 1, 1, MEAN, global_pool),
    BY(GlobalMaxPool, 1, 1, MAX, global_pool),
    PLAIN(Greater, 1, 2, GREATER),
    PLAIN(GreaterOrEqual, 1, 2, GREATER_EQUAL),
    DIRECT(GroupNormalization, 18, 3, GROUP_NORM, SAME(num_groups), AS(epsilon, eps)),
    DIRECT(HardSigmoid, 1, 1, HARDSIGMOID, {"alpha", "alpha", {.kind = ATTR_FLOAT, .f = 0.2}}, SAME(beta)),
    PLAIN(HardSwish, 1, 1, HARDSWISH),
    PLAIN(Identity, 1, 1, IDENTITY),
    DIRECT(InstanceNormalization, 1, 3, INSTANCE_NORM, AS(epsilon, eps)),
    BY(IsInf, 10, 1, ISINF, is_inf),
    PLAIN(IsNaN, 1, 1, ISNAN),
    BY(LayerNormalization, 17, 2, LAYER_NORM, layer_norm),
    DIRECT(LeakyRelu, 1, 1, LEAKY_RELU, AS(alpha, negative_slope)),
    PLAIN(Less, 1, 2, LESS),
    PLAIN(LessOrEqual, 1, 2, LESS_EQUAL),
    PLAIN(Log, 1, 1, LOG),
    BY(LogSoftmax, 1, 1, LOG_SOFTMAX, softmax),
    DIRECT(LpNormalization, 1, 1, NORMALIZE, SAME(axis), AS(p, ord)),
    PLAIN(MatMul, 1, 2, MATMUL),
    BY(Max, 1, 1, MAXIMUM, variadic),
    BY(Mean, 1, 1, ADD, mean),
    BY(MeanVarianceNormalization, 9, 1, STD, mvn),
    BY(Min, 1, 1, MINIMUM, variadic),
    PLAIN(Mish, 1, 1, MISH),
    BY(Mod, 10, 2, REMAINDER, mod),
    PLAIN(Mul, 1, 2, MULTIPLY),
    PLAIN(Neg, 1, 1, NEGATIVE),
    PLAIN(Not, 1, 1, LOGICAL_NOT),
    PLAIN(Or, 1, 2, LOGICAL_OR),
    PLAIN(PRelu, 7, 2, PRELU),
    BY(Pad, 2, 1, PAD, pad),
    BY(Pow, 1, 2, POW, pow),
    BY(QuantizeLinear, 10, 2, QUANTIZE, quantization),
    BY(RMSNormalization, 23, 2, RMS_NORM, rms_norm),
    BY(Range, 11, 3, ARANGE, range),
    PLAIN(Reciprocal, 1, 1, RECIPROCAL),
    BY(ReduceL1, 1, 1, SUM, reduction),
    BY(ReduceL2, 1, 1, VECTOR_NORM, reduction),
    BY(ReduceLogSum, 1, 1, SUM, reduction),
    BY(ReduceLogSumExp, 1, 1, LOGSUMEXP, reduction),
    BY(ReduceMax, 1, 1, MAX, reduction),
    BY(ReduceMean, 1, 1, MEAN, reduction),
    BY(ReduceMin, 1, 1, MIN, reduction),
    BY(ReduceProd, 1, 1, PROD, reduction),
    BY(ReduceSum, 1, 1, SUM, reduction),
    BY(ReduceSumSquare, 1, 1, SUM, reduction),
    PLAIN(Relu, 1, 1, RELU),
    BY(Reshape, 1, 1, RESHAPE, reshape),
    BY(RotaryEmbedding, 23, 3, ROTARY_EMBEDDING, rotary),
    PLAIN(Round, 1, 1, ROUND),
    DIRECT(ScatterND, 11, 3, SCATTER_ND, SAME(reduction)),
    DIRECT(Selu, 6, 1, SELU, SAME(alpha), SAME(gamma)),
    BY(Shape, 1, 1, SHAPE, shape),
    DIRECT(Shrink, 9, 1, SHRINK, SAME(lambd), SAME(bias)),
    PLAIN(Sigmoid, 1, 1, SIGMOID),
    PLAIN(Sign, 1, 1, SIGN),
    PLAIN(Sin, 1, 1, SIN),
    PLAIN(Sinh, 1, 1, SINH),
    PLAIN(Size, 1, 1, SIZE),
    BY(Slice, 1, 1, SLICE, slice),
    BY(Softmax, 1, 1, SOFTMAX, softmax),
    PLAIN(Softplus, 1, 1, SOFTPLUS),
    PLAIN(Softsign, 1, 1, SOFTSIGN),
    DIRECT(SpaceToDepth, 1, 1, SPACE_TO_DEPTH, AS(blocksize, block_size)),
    BY(Split, 2, 1, SPLIT, split),
    PLAIN(Sqrt, 1, 1, SQRT),
    BY(Squeeze, 1, 1, SQUEEZE, squeeze),
    PLAIN(Sub, 1, 2, SUBTRACT),
    BY(Sum, 1, 1, ADD, variadic),
    DIRECT(Swish, 1, 1, SWISH, SAME(alpha)),
    PLAIN(Tan, 1, 1, TAN),
    PLAIN(Tanh, 1, 1, TANH),
    DIRECT(ThresholdedRelu, 1, 1, THRESHOLDED_RELU, SAME(alpha)),
    BY(Tile, 6, 2, TILE, with_list),
    DIRECT(Transpose, 1, 1, PERMUTE_DIMS, AS(perm, axes)),
    BY(Trilu, 14, 1, TRIU, trilu),
    BY(Unsqueeze, 1, 1, EXPAND_DIMS, squeeze),
    PLAIN(Where, 9, 3, WHERE),
    PLAIN(Xor, 1, 2, LOGICAL_XOR),
};
// clang-format on

static int compare_row(const void *op_type, const void *row) { return strcmp(op_type, ((const Row *)row)->op_type); }

static const Row *find_row(const char *op_type, const char *domain, int64_t opset) {
    if (domain && *domain && strcmp(domain, "ai.onnx") != 0) return NULL;
    const Row *row = bsearch(op_type, rows, COUNT_OF(rows), sizeof *rows, compare_row);
    return row && opset >= row->since ? row : NULL;
}

bool onnx_supports(const char *op_type, const char *domain, int64_t opset) { return find_row(op_type, domain, opset); }
const char *onnx_op_type(int index) { return index < COUNT_OF(rows) ? rows[index].op_type : NULL; }

Value *refuse_node(const Conversion *c, jit_status status, const char *cause) {
    if (!c->graph->error.status) fail_at_origin(&c->graph->error, c->graph->origin, status, cause);
    return NULL;
}

Value *input_of(const Conversion *c, int index) { return index < c->node->input_count ? c->node->inputs[index] : NULL; }
bool is_op(const Conversion *c, const char *op_type) { return !strcmp(c->node->op_type, op_type); }

void set_output(const Conversion *c, int index, Value *value) {
    if (index < c->node->output_count) c->outputs[index] = value;
}

Attr attr_of(const Conversion *c, const char *theirs, const char *ours) {
    Attr attr = {0};
    for (int i = 0; i < c->node->attr_count; i++)
        if (!strcmp(c->node->attrs[i].name, theirs)) attr = c->node->attrs[i];
    attr.name = ours;
    return attr;
}

static Attr attr_or(const Conversion *c, Attr fallback) {
    Attr attr = attr_of(c, fallback.name, fallback.name);
    if (attr.kind && attr.kind != fallback.kind)
        refuse_node(c, JIT_ERR_FORMAT, arena_printf(c->graph->arena, "attribute %s has the wrong type", attr.name));
    return attr.kind == fallback.kind ? attr : fallback;
}

int64_t int_or(const Conversion *c, const char *name, int64_t fallback) {
    return attr_or(c, INT_ATTR(name, fallback)).i;
}
double real_or(const Conversion *c, const char *name, double fallback) {
    return attr_or(c, FLOAT_ATTR(name, fallback)).f;
}
bool says(const Conversion *c, const char *name, const char *word) {
    return !strcmp(attr_or(c, STRING_ATTR(name, "")).string, word);
}

Attr input_or_attr(const Conversion *c, int index, const char *theirs, const char *ours) {
    return input_of(c, index) ? LATE_ATTR(ours, input_of(c, index)) : attr_of(c, theirs, ours);
}

jit_dtype dtype_attr(const Conversion *c, const char *name) {
    int64_t data_type = int_or(c, name, 0);
    if (data_type && !onnx_dtype(data_type))
        refuse_node(c, JIT_ERR_UNSUPPORTED,
                    arena_printf(c->graph->arena, "ONNX data type %s is not supported",
                                 data_type_name(c->graph->arena, (uint64_t)data_type)));
    return onnx_dtype(data_type);
}

Value *apply_to_inputs(const Conversion *c, const Attr *attrs, int attr_count) {
    int count = 0;
    while (input_of(c, count)) count++;
    return APPLY_WITH(c->graph, c->code, c->node->inputs, count, attrs, attr_count);
}

static Value *convert_directly(const Conversion *c, const Rename *renames) {
    Attr attrs[MAX_RENAMES];
    int count = 0;
    for (; count < MAX_RENAMES && renames[count].theirs; count++) {
        attrs[count] = attr_of(c, renames[count].theirs, NULL);
        if (!attrs[count].kind) attrs[count] = renames[count].fallback;
        attrs[count].name = renames[count].ours;
    }
    return apply_to_inputs(c, attrs, count);
}

static Value *convert(const Conversion *c, const Row *row) {
    if (!row) return refuse_node(c, JIT_ERR_UNSUPPORTED, "this op is not supported, in this domain and opset");
    for (int i = 0; i < row->inputs; i++)
        if (!input_of(c, i)) return refuse_node(c, JIT_ERR_FORMAT, "a required input is missing");
    if (int_or(c, "broadcast", 0) && attr_of(c, "axis", NULL).kind)
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "broadcasting along an axis, as before opset 7, is not supported");
    return row->convert ? row->convert(c) : convert_directly(c, row->renames);
}

void onnx_add_node(Graph *graph, const OnnxNode *node, Value **outputs) {
    const Row *row = find_row(node->op_type, node->domain, node->opset);
    Conversion c = {graph, node, row ? row->code : OP_IDENTITY, outputs};
    for (int i = 0; i < node->output_count; i++) outputs[i] = NULL;
    if (!graph->error.status) set_output(&c, 0, convert(&c, row));
    for (int i = 0; i < node->output_count; i++)
        if (!outputs[i]) refuse_node(&c, JIT_ERR_UNSUPPORTED, "it has more outputs than are supported");
    for (int i = 0; graph->error.status && i < node->output_count; i++) outputs[i] = NULL;
}
