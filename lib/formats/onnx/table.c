// The ONNX operators that we import, and adding one node through that table.
#include "lib/formats/onnx/microsoft/converters.h"

#include <inttypes.h>
#include <stdlib.h>

// One attribute's name in ONNX and here, and ONNX's default where ours differs.
typedef struct {
    const char *theirs, *ours;
    Attr fallback;
} Rename;

enum { MAX_RENAMES = 4 };

typedef struct {
    const char *op_type;
    int since, inputs;  // the first opset with today's meaning, and the inputs that must be given
    OpCode code;        // for a converter, only a hint on which of its operators this is
    Converter *convert; // NULL: the op on the same inputs, with attributes renamed
    Rename renames[MAX_RENAMES];
} OperatorRow;

// clang-format off
#define SAME(name) {.theirs = #name, .ours = #name}
#define AS(from, to) {.theirs = #from, .ours = #to}
#define OR_FLAG(from, to, value) {#from, #to, {.kind = ATTR_BOOL, .i = (value)}}
#define OR_INT(from, to, value) {#from, #to, {.kind = ATTR_INT, .i = (value)}}
#define DIRECT(type, opset, count, op, ...) {#type, opset, count, OP_##op, .renames = {__VA_ARGS__}}
#define PLAIN(type, opset, count, op) {#type, opset, count, .code = OP_##op}
#define BY(type, opset, count, op, how) {#type, opset, count, OP_##op, .convert = convert_##how}
#define ARG_ATTRS OR_INT(axis, axis, 0), OR_FLAG(keepdims, keepdims, true), OR_FLAG(select_last_index, last, false)

static const OperatorRow standard_rows[] = { // in strcmp's order
    PLAIN(Abs, 1, 1, ABS),
    PLAIN(Acos, 1, 1, ACOS),
    PLAIN(Acosh, 1, 1, ACOSH),
    PLAIN(Add, 1, 2, ADD),
    BY(AffineGrid, 20, 2, MATMUL, affine_grid),
    PLAIN(And, 1, 2, LOGICAL_AND),
    DIRECT(ArgMax, 1, 1, ARGMAX, ARG_ATTRS),
    DIRECT(ArgMin, 1, 1, ARGMIN, ARG_ATTRS),
    PLAIN(Asin, 1, 1, ASIN),
    PLAIN(Asinh, 1, 1, ASINH),
    PLAIN(Atan, 1, 1, ATAN),
    PLAIN(Atanh, 1, 1, ATANH),
    BY(Attention, 23, 3, ATTENTION, attention),
    BY(AveragePool, 1, 1, AVERAGE_POOL, average_pool),
    BY(BatchNormalization, 1, 5, BATCH_NORM, batch_norm),
    BY(Bernoulli, 15, 1, RANDOM_UNIFORM, bernoulli),
    BY(BitCast, 26, 1, BITCAST, bit_cast),
    BY(BitShift, 11, 2, BITWISE_LEFT_SHIFT, bit_shift),
    PLAIN(BitwiseAnd, 1, 2, BITWISE_AND),
    PLAIN(BitwiseNot, 1, 1, BITWISE_INVERT),
    PLAIN(BitwiseOr, 1, 2, BITWISE_OR),
    PLAIN(BitwiseXor, 1, 2, BITWISE_XOR),
    BY(BlackmanWindow, 17, 1, COS, window),
    BY(Cast, 6, 1, ASTYPE, cast),
    BY(CastLike, 15, 2, ASTYPE, cast_like),
    BY(CausalConvWithState, 27, 2, CONV, causal_conv),
    PLAIN(Ceil, 1, 1, CEIL),
    DIRECT(Celu, 1, 1, CELU, SAME(alpha)),
    BY(CenterCropPad, 18, 2, PAD, center_crop_pad),
    BY(Clip, 1, 1, CLIP, clip),
    BY(Col2Im, 18, 3, SCATTER_ND, col2im),
    BY(Compress, 9, 2, TAKE, compress),
    DIRECT(Concat, 1, 1, CONCAT, OR_INT(axis, axis, 1)),
    BY(ConcatFromSequence, 11, 1, CONCAT, concat_from_sequence),
    BY(Constant, 1, 0, CONSTANT, constant),
    BY(ConstantOfShape, 9, 1, BROADCAST_TO, constant_of_shape),
    BY(Conv, 1, 2, CONV, conv),
    BY(ConvInteger, 10, 2, CONV_INTEGER, integer_product),
    BY(ConvTranspose, 1, 2, CONV_TRANSPOSE, conv_transpose),
    PLAIN(Cos, 1, 1, COS),
    PLAIN(Cosh, 1, 1, COSH),
    BY(CumProd, 26, 2, CUMULATIVE_PROD, cumulative),
    BY(CumSum, 11, 2, CUMULATIVE_SUM, cumulative),
    BY(DFT, 17, 1, DFT, dft),
    DIRECT(DepthToSpace, 1, 1, DEPTH_TO_SPACE, AS(blocksize, block_size), SAME(mode)),
    BY(DequantizeLinear, 10, 2, DEQUANTIZE, dequantize),
    BY(Div, 1, 2, DIVIDE, div),
    BY(Dropout, 1, 1, IDENTITY, dropout),
    BY(DynamicQuantizeLinear, 11, 1, QUANTIZE, dynamic_quantize),
    DIRECT(Einsum, 12, 1, EINSUM, SAME(equation)),
    DIRECT(Elu, 1, 1, ELU, SAME(alpha)),
    PLAIN(Equal, 1, 2, EQUAL),
    BY(Erf, 1, 1, ERF, erf),
    PLAIN(Exp, 1, 1, EXP),
    BY(Expand, 8, 2, EXPAND, with_list),
    PLAIN(Expm1, 29, 1, EXPM1),
    BY(EyeLike, 9, 1, TRIU, eye_like),
    BY(Flatten, 1, 1, FLATTEN, flatten),
    PLAIN(Floor, 1, 1, FLOOR),
    BY(GRU, 1, 3, GRU, recurrence),
    DIRECT(Gather, 1, 2, TAKE, SAME(axis)),
    DIRECT(GatherElements, 11, 2, GATHER_ELEMENTS, SAME(axis)),
    DIRECT(GatherND, 11, 2, GATHER_ND, SAME(batch_dims)),
    BY(GeGLU, 29, 2, GELU, gated),
    BY(Gelu, 20, 1, GELU, gelu),
    BY(Gemm, 1, 2, MATMUL, gemm),
    BY(GlobalAveragePool, 1, 1, MEAN, global_pool),
    BY(GlobalLpPool, 1, 1, VECTOR_NORM, global_pool),
    BY(GlobalMaxPool, 1, 1, MAX, global_pool),
    PLAIN(Greater, 1, 2, GREATER),
    PLAIN(GreaterOrEqual, 1, 2, GREATER_EQUAL),
    BY(GridSample, 16, 2, GRID_SAMPLE, grid_sample),
    BY(GroupNormalization, 18, 3, GROUP_NORM, group_norm),
    BY(GroupedMatMul, 29, 3, GROUPED_MATMUL, grouped_matmul),
    BY(HammingWindow, 17, 1, COS, window),
    BY(HannWindow, 17, 1, COS, window),
    DIRECT(HardSigmoid, 1, 1, HARDSIGMOID, {"alpha", "alpha", {.kind = ATTR_FLOAT, .f = 0.2}}, SAME(beta)),
    PLAIN(HardSwish, 1, 1, HARDSWISH),
    BY(Hardmax, 1, 1, ONE_HOT, hardmax),
    BY(Identity, 1, 1, IDENTITY, identity),
    BY(If, 1, 1, IF, if),
    DIRECT(InstanceNormalization, 1, 3, INSTANCE_NORM, AS(epsilon, eps)),
    BY(IsInf, 10, 1, ISINF, is_inf),
    PLAIN(IsNaN, 1, 1, ISNAN),
    DIRECT(LRN, 1, 1, LOCAL_RESPONSE_NORM, SAME(size), SAME(alpha), SAME(beta), SAME(bias)),
    BY(LSTM, 1, 3, LSTM, recurrence),
    BY(LayerNormalization, 1, 2, LAYER_NORM, layer_norm), // ONNX Runtime's optimizer writes it in any opset
    DIRECT(LeakyRelu, 1, 1, LEAKY_RELU, AS(alpha, negative_slope)),
    PLAIN(Less, 1, 2, LESS),
    PLAIN(LessOrEqual, 1, 2, LESS_EQUAL),
    BY(LinearAttention, 27, 3, LINEAR_ATTENTION, linear_attention),
    PLAIN(Log, 1, 1, LOG),
    PLAIN(Log1p, 29, 1, LOG1P),
    DIRECT(LogCumSumExp, 29, 1, CUMULATIVE_LOGSUMEXP, OR_INT(axis, axis, 0)),
    BY(LogSoftmax, 1, 1, LOG_SOFTMAX, softmax),
    BY(Loop, 1, 0, LOOP, loop),
    DIRECT(LpNormalization, 1, 1, NORMALIZE, SAME(axis), AS(p, ord)),
    BY(LpPool, 1, 1, LP_POOL, lp_pool),
    PLAIN(MatMul, 1, 2, MATMUL),
    BY(MatMulInteger, 10, 2, MATMUL_INTEGER, integer_product),
    BY(Max, 1, 1, MAXIMUM, variadic),
    BY(MaxPool, 1, 1, MAX_POOL, max_pool),
    BY(MaxRoiPool, 1, 2, ROI_POOL, roi_pool),
    BY(MaxUnpool, 9, 2, SCATTER_ELEMENTS, max_unpool),
    BY(Mean, 1, 1, ADD, mean),
    BY(MeanVarianceNormalization, 9, 1, STD, mvn),
    BY(MelWeightMatrix, 17, 5, RELU, mel_weight_matrix),
    BY(Min, 1, 1, MINIMUM, variadic),
    PLAIN(Mish, 1, 1, MISH),
    BY(Mod, 10, 2, REMAINDER, mod),
    PLAIN(Mul, 1, 2, MULTIPLY),
    BY(Multinomial, 7, 1, RANDOM_UNIFORM, multinomial),
    PLAIN(Neg, 1, 1, NEGATIVE),
    BY(NegativeLogLikelihoodLoss, 12, 2, NEGATIVE, loss),
    BY(NonMaxSuppression, 10, 2, NON_MAX_SUPPRESSION, non_max_suppression),
    PLAIN(NonZero, 9, 1, NONZERO),
    PLAIN(Not, 1, 1, LOGICAL_NOT),
    BY(OneHot, 9, 3, ONE_HOT, one_hot),
    BY(OptionalGetElement, 18, 1, IDENTITY, identity),
    BY(OptionalHasElement, 18, 0, CONSTANT, has_element),
    PLAIN(Or, 1, 2, LOGICAL_OR),
    PLAIN(PRelu, 7, 2, PRELU),
    BY(Pad, 2, 1, PAD, pad),
    BY(Pow, 1, 2, POW, pow),
    BY(QLinearConv, 10, 8, CONV_INTEGER, qlinear_conv),
    BY(QLinearMatMul, 10, 8, MATMUL_INTEGER, qlinear_matmul),
    BY(QuantizeLinear, 10, 2, QUANTIZE, quantize),
    BY(RMSNormalization, 23, 2, RMS_NORM, rms_norm),
    BY(RNN, 1, 3, RNN, recurrence),
    BY(RandomNormal, 1, 0, RANDOM_NORMAL, random),
    BY(RandomNormalLike, 1, 1, RANDOM_NORMAL, random),
    BY(RandomUniform, 1, 0, RANDOM_UNIFORM, random),
    BY(RandomUniformLike, 1, 1, RANDOM_UNIFORM, random),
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
    BY(Resize, 10, 1, RESIZE, resize),
    BY(ReverseSequence, 10, 2, TAKE_ALONG_AXIS, reverse_sequence),
    BY(RoiAlign, 10, 3, ROI_ALIGN, roi_align),
    BY(RotaryEmbedding, 23, 3, ROTARY_EMBEDDING, rotary),
    PLAIN(Round, 1, 1, ROUND),
    BY(STFT, 17, 2, DFT, stft),
    BY(Scan, 8, 0, LOOP, scan),
    BY(Scatter, 9, 3, SCATTER_ELEMENTS, scatter),
    BY(ScatterElements, 11, 3, SCATTER_ELEMENTS, scatter),
    BY(ScatterND, 11, 3, SCATTER_ND, scatter),
    DIRECT(Selu, 6, 1, SELU, SAME(alpha), SAME(gamma)),
    BY(SequenceAt, 11, 2, TAKE, sequence_at),
    BY(SequenceConstruct, 11, 1, CONSTANT, sequence_construct),
    BY(SequenceEmpty, 11, 0, CONSTANT, sequence_empty),
    BY(SequenceErase, 11, 1, CONSTANT, sequence_edit),
    BY(SequenceInsert, 11, 2, CONSTANT, sequence_edit),
    BY(SequenceLength, 11, 1, SIZE, sequence_length),
    BY(Shape, 1, 1, SHAPE, shape),
    BY(Shrink, 9, 1, SHRINK, shrink),
    PLAIN(Sigmoid, 1, 1, SIGMOID),
    PLAIN(Sign, 1, 1, SIGN),
    BY(SimplifiedLayerNormalization, 1, 2, RMS_NORM, rms_norm), // ONNX Runtime's own, but in this domain
    PLAIN(Sin, 1, 1, SIN),
    PLAIN(Sinh, 1, 1, SINH),
    PLAIN(Size, 1, 1, SIZE),
    BY(Slice, 1, 1, SLICE, slice),
    BY(Softmax, 1, 1, SOFTMAX, softmax),
    BY(SoftmaxCrossEntropyLoss, 12, 2, LOG_SOFTMAX, loss),
    PLAIN(Softplus, 1, 1, SOFTPLUS),
    PLAIN(Softsign, 1, 1, SOFTSIGN),
    DIRECT(SpaceToDepth, 1, 1, SPACE_TO_DEPTH, AS(blocksize, block_size), SAME(mode)),
    BY(Split, 2, 1, SPLIT, split),
    BY(SplitToSequence, 11, 1, SPLIT, split_to_sequence),
    PLAIN(Sqrt, 1, 1, SQRT),
    BY(Squeeze, 1, 1, SQUEEZE, squeeze),
    PLAIN(Sub, 1, 2, SUBTRACT),
    BY(Sum, 1, 1, ADD, variadic),
    BY(SwiGLU, 28, 2, SWISH, gated),
    DIRECT(Swish, 1, 1, SWISH, SAME(alpha)),
    PLAIN(Tan, 1, 1, TAN),
    PLAIN(Tanh, 1, 1, TANH),
    BY(TensorScatter, 24, 2, UPDATE_CACHE, tensor_scatter),
    BY(TfIdfVectorizer, 9, 1, SUM, tf_idf),
    DIRECT(ThresholdedRelu, 1, 1, THRESHOLDED_RELU, SAME(alpha)),
    BY(Tile, 6, 2, TILE, with_list),
    BY(TopK, 1, 1, TOP_K, top_k),
    DIRECT(Transpose, 1, 1, PERMUTE_DIMS, AS(perm, axes)),
    BY(Trilu, 14, 1, TRIU, trilu),
    BY(Unique, 11, 1, ARGSORT, unique),
    BY(Unsqueeze, 1, 1, EXPAND_DIMS, squeeze),
    BY(Upsample, 1, 1, RESIZE, upsample),
    PLAIN(Where, 9, 3, WHERE),
    PLAIN(Xor, 1, 2, LOGICAL_XOR),
};

static const OperatorRow microsoft_rows[] = { // in strcmp's order
    BY(Attention, 1, 2, ATTENTION, projecting_attention),
    BY(BiasGelu, 1, 2, GELU, biased),
    BY(DequantizeLinear, 1, 2, DEQUANTIZE, dequantize),
    BY(DynamicQuantizeLSTM, 1, 3, LSTM, dynamic_quantize_lstm),
    BY(DynamicQuantizeMatMul, 1, 3, MATMUL_INTEGER, dynamic_quantize_matmul),
    BY(EmbedLayerNormalization, 1, 1, LAYER_NORM, embed_norm),
    BY(FastGelu, 1, 1, GELU_TANH, biased),
    BY(FusedConv, 1, 2, CONV, fused_conv),
    BY(FusedGemm, 1, 2, MATMUL, fused_gemm),
    BY(FusedMatMul, 1, 2, MATMUL, fused_matmul),
    BY(GatherBlockQuantized, 1, 3, DEQUANTIZE, gather_block_quantized),
    PLAIN(Gelu, 1, 1, GELU),
    BY(GroupQueryAttention, 1, 1, ATTENTION, group_query_attention),
    BY(MatMulIntegerToFloat, 1, 4, MATMUL_INTEGER, matmul_integer_to_float),
    BY(MatMulNBits, 1, 3, CONTRACT, matmul_nbits),
    BY(MultiHeadAttention, 1, 1, ATTENTION, multi_head_attention),
    BY(QAttention, 1, 5, ATTENTION, quantized_attention),
    BY(QEmbedLayerNormalization, 1, 1, LAYER_NORM, embed_norm),
    BY(QGemm, 1, 2, MATMUL, qgemm),
    BY(QLinearAdd, 1, 2, ADD, qlinear),
    BY(QLinearAveragePool, 1, 2, AVERAGE_POOL, qlinear),
    BY(QLinearConcat, 1, 4, CONCAT, qlinear),
    BY(QLinearGlobalAveragePool, 1, 2, MEAN, qlinear),
    BY(QLinearLeakyRelu, 1, 2, LEAKY_RELU, qlinear),
    BY(QLinearMul, 1, 2, MULTIPLY, qlinear),
    BY(QLinearSigmoid, 1, 2, SIGMOID, qlinear),
    BY(QLinearSoftmax, 1, 2, SOFTMAX, qlinear),
    BY(QLinearWhere, 1, 3, WHERE, qlinear),
    BY(QuantizeLinear, 1, 2, QUANTIZE, quantize),
    DIRECT(QuickGelu, 1, 1, SWISH, {"alpha", "alpha", {.kind = ATTR_FLOAT, .f = 1.702}}),
    BY(RotaryEmbedding, 1, 4, ROTARY_EMBEDDING, rotary_by_position),
    BY(SkipLayerNormalization, 1, 3, LAYER_NORM, skip_norm),
    BY(SkipSimplifiedLayerNormalization, 1, 3, RMS_NORM, skip_norm),
};

static const OperatorRow ml_rows[] = { // in strcmp's order
    BY(ArrayFeatureExtractor, 1, 2, TAKE, array_feature_extractor),
    BY(Binarizer, 1, 1, GREATER, binarizer),
    BY(FeatureVectorizer, 1, 1, CONCAT, feature_vectorizer),
    BY(Imputer, 1, 1, WHERE, imputer),
    BY(LabelEncoder, 2, 1, TAKE, label_encoder),
    BY(LinearClassifier, 1, 1, MATMUL, linear_classifier),
    BY(LinearRegressor, 1, 1, MATMUL, linear_regressor),
    BY(Normalizer, 1, 1, DIVIDE, normalizer),
    BY(OneHotEncoder, 1, 1, ONE_HOT, one_hot_encoder),
    BY(Scaler, 1, 1, MULTIPLY, scaler),
};

static const OperatorRow preview_rows[] = {BY(FlexAttention, 1, 3, SOFTMAX, flex_attention)};
// clang-format on

typedef struct {
    const char *name;
    int newest_opset;
    const OperatorRow *rows;
    size_t row_count;
} Domain;

static const Domain domains[] = {{"", 29, standard_rows, COUNT_OF(standard_rows)},
                                 {"com.microsoft", 1, microsoft_rows, COUNT_OF(microsoft_rows)},
                                 {"ai.onnx.ml", 5, ml_rows, COUNT_OF(ml_rows)},
                                 {"ai.onnx.preview", 1, preview_rows, COUNT_OF(preview_rows)}};

const char *onnx_domain(const char *name) { return !name || !strcmp(name, "ai.onnx") ? "" : name; }

static const Domain *find_domain(const char *name) {
    for (const Domain *domain = domains; domain < domains + COUNT_OF(domains); domain++)
        if (!strcmp(domain->name, onnx_domain(name))) return domain;
    return NULL;
}

int64_t onnx_newest_opset(const char *domain) { return find_domain(domain) ? find_domain(domain)->newest_opset : 0; }

static int compare_row(const void *op_type, const void *row) {
    return strcmp(op_type, ((const OperatorRow *)row)->op_type);
}

static const OperatorRow *find_row(const char *op_type, const char *domain_name, int64_t opset) {
    const Domain *domain = find_domain(domain_name);
    if (!domain || opset > domain->newest_opset) return NULL;
    const OperatorRow *row = bsearch(op_type, domain->rows, domain->row_count, sizeof(OperatorRow), compare_row);
    return row && opset >= row->since ? row : NULL;
}

bool onnx_supports(const char *op_type, const char *domain, int64_t opset) { return find_row(op_type, domain, opset); }
const char *onnx_op_type(int index) { return index < COUNT_OF(standard_rows) ? standard_rows[index].op_type : NULL; }

static Value *convert_directly(const Conversion *c, const Rename *renames) {
    Attr attrs[MAX_RENAMES];
    int count = 0;
    for (; count < MAX_RENAMES && renames[count].theirs; count++) {
        const Rename *rename = &renames[count];
        attrs[count] = rename->fallback.kind == ATTR_BOOL
                           ? BOOL_ATTR(NULL, flag_or(c, rename->theirs, rename->fallback.i))
                           : attr_of(c, rename->theirs, NULL);
        if (!attrs[count].kind) attrs[count] = rename->fallback;
        attrs[count].name = rename->ours;
    }
    return apply_to_inputs(c, attrs, count);
}

// In the first opsets many ops had a hint on memory, and a flag that allowed broadcasting, which is now always
// allowed. The `axis` that could come with that flag aligns operands in another way.
static void read_legacy_attrs(const Conversion *c, const OperatorRow *row) {
    if (*onnx_domain(c->node->domain)) return;
    if (c->node->opset < 6) ignore_attr(c, "consumed_inputs");
    if (c->node->opset < 7 && row->inputs == 2 && int_or(c, "broadcast", 0) && attr_of(c, "axis", NULL).kind)
        refuse_node(c, JIT_ERR_UNSUPPORTED,
                    "attribute 'axis', which broadcasting had before opset 7, is not supported");
}

static Value *convert(const Conversion *c, const OperatorRow *row) {
    const OnnxNode *node = c->node;
    if (!row) return refuse_node(c, JIT_ERR_UNSUPPORTED, "this op is not supported in opset %" PRId64, node->opset);
    for (int i = 0; i < row->inputs; i++)
        if (i >= node->input_count || !node->inputs[i]) return required_input(c, i);
    read_legacy_attrs(c, row);
    return row->convert ? row->convert(c) : convert_directly(c, row->renames);
}

Value *convert_as(const Conversion *c, const char *op_type, int64_t opset, Value *const *inputs, int input_count) {
    const OperatorRow *row = find_row(op_type, "", opset);
    OnnxNode node = *c->node;
    node.op_type = op_type;
    node.opset = opset;
    node.inputs = inputs;
    node.input_count = input_count;
    bool *is_input_read = NEW(c->graph->arena, bool, input_count);
    Conversion standard = {c->graph, &node, row ? row->code : OP_IDENTITY, c->outputs, is_input_read, c->is_attr_read};
    return c->graph->error.status ? NULL : convert(&standard, row);
}

// Apart from casts and DequantizeLinear, the operators that take a narrow type only move its elements.
static void pass_on_narrow_type(const Conversion *c) {
    const NarrowType *type = narrow_input(c, 0);
    if (!type || c->code == OP_ASTYPE || c->code == OP_DEQUANTIZE) return;
    for (int i = 0; i < c->node->output_count; i++)
        if (c->outputs[i] && c->outputs[i]->type.dtype == type->carrier)
            noted_as(c->node->narrow_types, c->outputs[i], type);
}

void onnx_add_node(Graph *graph, const OnnxNode *node, Value **outputs) {
    const OperatorRow *row = find_row(node->op_type, node->domain, node->opset);
    bool *is_read = NEW(graph->arena, bool, node->input_count + node->attr_count);
    Conversion c = {graph, node, row ? row->code : OP_IDENTITY, outputs, is_read, is_read + node->input_count};
    for (int i = 0; i < node->output_count; i++) outputs[i] = NULL;
    if (!graph->error.status) set_output(&c, 0, convert(&c, row));
    refuse_unread(&c);
    pass_on_narrow_type(&c);
    for (int i = 0; graph->error.status && i < node->output_count; i++) outputs[i] = NULL;
}
