// The small fusions that ONNX Runtime's optimizer writes into a model. Halves are computed in f32 and rounded once.
#include "lib/formats/onnx/microsoft/converters.h"

// The row's activation, after a bias.
Value *convert_biased(const Conversion *c) {
    Value *x = input_of(c, 0);
    return as_dtype(formula_apply(c->code, VALUES(with_bias(widened(x), input_of(c, 1))), NULL, 0), x->type.dtype);
}

// The standard operator that the attribute `activation` names, with these attributes.
static Value *activated(const Conversion *c, Value *x, const Attr *attrs, int attr_count) {
    enum { CLIP_BY_ATTRIBUTES = 6 }; // the last opset in which Clip's bounds are no inputs
    static const char *const names[] = {"Identity",  "Clip",     "Elu",  "HardSigmoid",
                                        "LeakyRelu", "Relu",     "Selu", "Sigmoid",
                                        "Softplus",  "Softsign", "Tanh", "ThresholdedRelu"};
    OnnxNode node = {names[choice_of(c, "activation", names, COUNT_OF(names))],
                     .opset = CLIP_BY_ATTRIBUTES,
                     .inputs = &x,
                     .input_count = 1,
                     .output_count = 1,
                     .attrs = attrs,
                     .attr_count = attr_count};
    Value *y = NULL;
    onnx_add_node(c->graph, &node, &y);
    return y;
}

// The fourth input is added before the activation.
Value *convert_fused_conv(const Conversion *c) {
    Value *y = convert_conv(c), *numbers = tensor_attr(c, "activation_params");
    const Tensor *given = numbers ? value_constant(numbers) : NULL;
    if (given && (given->type.dtype != JIT_F32 || type_elements(&given->type) > 2))
        return refuse_node(c, JIT_ERR_FORMAT, "attribute 'activation_params' must list at most 2 floats");
    Attr activation = attr_of(c, "activation", NULL), attrs[2];
    bool is_clip = activation.kind == ATTR_STRING && !strcmp(activation.string, "Clip");
    int count = given ? (int)type_elements(&given->type) : 0;
    for (int i = 0; i < count; i++)
        attrs[i] = FLOAT_ATTR(is_clip ? (i ? "max" : "min") : (i ? "beta" : "alpha"), tensor_get(given, i).f);
    return activated(c, input_of(c, 3) ? plus(y, input_of(c, 3)) : y, attrs, count);
}

Value *convert_fused_gemm(const Conversion *c) {
    Attr attrs[] = {attr_of(c, "activation_alpha", "alpha"), attr_of(c, "activation_beta", "beta"),
                    attr_of(c, "activation_gamma", "gamma")};
    int count = 0;
    for (int i = 0; i < COUNT_OF(attrs); i++)
        if (attrs[i].kind) attrs[count++] = attrs[i];
    return activated(c, convert_gemm(c), attrs, count);
}

static Value *factor(const Conversion *c, int index, const char *transposes) {
    Value *x = input_of(c, index);
    return int_or(c, transposes, 0) && x->type.rank != 1 ? DO(MATRIX_TRANSPOSE, x) : x;
}

Value *convert_fused_matmul(const Conversion *c) {
    refuse_if_on(c, "transBatchA");
    refuse_if_on(c, "transBatchB");
    Value *a = widened(factor(c, 0, "transA")), *b = widened(factor(c, 1, "transB"));
    return as_dtype(scaled(DO(MATMUL, a, b), real_or(c, "alpha", 1)), input_of(c, 0)->type.dtype);
}

// The row's norm of input + skip + bias. That sum is the fourth output, after two statistics that models seldom name.
Value *convert_skip_norm(const Conversion *c) {
    bool is_centred = c->code == OP_LAYER_NORM;
    jit_dtype dtype = input_of(c, 0)->type.dtype;
    double epsilon = real_or(c, "epsilon", 1e-12);
    Value *sum = plus(widened(input_of(c, 0)), widened(input_of(c, 1)));
    sum = with_bias(sum, input_of(c, is_centred ? 4 : 3));
    if (c->node->output_count > 1) {
        Attr last = INT_ATTR("axis", -1);
        Value *spread = is_centred ? DO_WITH(VAR, sum, last, KEEPDIMS) : DO_WITH(MEAN, DO(SQUARE, sum), last, KEEPDIMS);
        set_output(c, 1, DO_WITH(MEAN, sum, last, KEEPDIMS));
        set_output(c, 2, DO(RSQRT, shifted(spread, epsilon)));
        set_output(c, 3, as_dtype(sum, dtype));
    }
    Value *operands[] = {sum, input_of(c, 2), is_centred ? input_of(c, 3) : NULL};
    return as_dtype(formula_apply(c->code, operands, operands[2] ? 3 : 2, ATTRS(FLOAT_ATTR("eps", epsilon))), dtype);
}

// ---- EmbedLayerNormalization, and its quantized form

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };

static bool has_quantized_tables(const Conversion *c) { return is_op(c, "QEmbedLayerNormalization"); }

// Some rows of a table, or all of it. After the mask come the five tables' scales, and then their zero points.
static Value *from_table(const Conversion *c, int index, Value *rows) {
    enum { TABLES = MASK - WORDS };
    Value *x = rows ? DO(TAKE, required_input(c, index), rows) : required_input(c, index);
    if (!has_quantized_tables(c)) return x;
    int scale = MASK + 1 + index - WORDS;
    return DO(DEQUANTIZE, x, required_input(c, scale), required_input(c, scale + TABLES));
}

// The norm of each token's embeddings. The second output is each sequence's length by the mask, for Attention.
Value *convert_embed_norm(const Conversion *c) {
    Value *ids = input_of(c, IDS), *words = from_table(c, WORDS, ids);
    Value *places = has_quantized_tables(c) ? NULL : input_of(c, POSITION_IDS);
    if (!places) places = indices_below(size_along(ids, 1));
    Value *sum = with_bias(widened(words), from_table(c, POSITIONS, places));
    if (input_of(c, SEGMENT_IDS) || input_of(c, SEGMENTS))
        sum = with_bias(sum, from_table(c, SEGMENTS, required_input(c, SEGMENT_IDS)));
    Value *gamma = from_table(c, GAMMA, NULL), *beta = from_table(c, BETA, NULL);
    Value *y =
        formula_apply(OP_LAYER_NORM, VALUES(sum, gamma, beta), ATTRS(FLOAT_ATTR("eps", real_or(c, "epsilon", 1e-12))));
    if (!y) return NULL;
    ignore_attr(c, "mask_index_type"); // it says whether there is a second output
    Value *mask = input_of(c, MASK) ? input_of(c, MASK) : filled_like(ids, JIT_I32, 0);
    Value *is_token = as_dtype(DO(EQUAL, mask, number_like(mask, 1)), JIT_I32);
    set_output(c, 1, as_dtype(DO_WITH(SUM, is_token, INT_ATTR("axis", 1)), JIT_I32));
    set_output(c, 2, as_dtype(sum, words->type.dtype));
    return as_dtype(y, words->type.dtype);
}
