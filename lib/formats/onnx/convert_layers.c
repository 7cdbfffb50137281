// ONNX's reductions, norms, products and attention.
#include "lib/formats/onnx/converters.h"

#include <math.h>

#define KEEPDIMS BOOL_ATTR("keepdims", true)

static Value *count_up(Graph *graph, int64_t start, Attr stop) {
    return APPLY_WITH(graph, OP_ARANGE, NULL, 0, ATTRS(INT_ATTR("start", start), stop));
}

static Value *rank_of(Value *x) { return DO(SIZE, DO(SHAPE, x)); }
static Value *size_along(Value *x, int axis) { return DO_WITH(SIZE, x, INT_ATTR("axis", axis)); }

// The attribute "axis" for `first` and all the axes of x after it.
static Attr axes_from(const Conversion *c, Value *x, int64_t first) {
    return LATE_ATTR("axis",
                     count_up(c->graph, first, first < 0 ? INT_ATTR("stop", 0) : LATE_ATTR("stop", rank_of(x))));
}

// To ONNX an empty list means every axis, unless it says otherwise.
static Attr axes_to_reduce(const Conversion *c) {
    Attr axes = input_or_attr(c, 1, "axes", "axis");
    if (int_or(c, "noop_with_empty_axes", 0)) return axes.kind ? axes : INTS_ATTR("axis", NULL, 0);
    if (axes.kind != ATTR_LATE) return axes.count ? axes : (Attr){.name = "axis"};
    if (type_is_static(&axes.tensor->type)) return type_elements(&axes.tensor->type) ? axes : (Attr){.name = "axis"};
    Value *empty = as_dtype(DO(LOGICAL_NOT, as_dtype(DO(SIZE, axes.tensor), JIT_BOOL)), JIT_I64);
    Value *all = count_up(c->graph, 0, LATE_ATTR("stop", times(empty, rank_of(input_of(c, 0)))));
    return LATE_ATTR("axis", DO(CONCAT, axes.tensor, all));
}

Value *convert_reduction(const Conversion *c) {
    Value *x = input_of(c, 0);
    jit_dtype dtype = x->type.dtype;
    bool logs = is_op(c, "ReduceLogSum"), squares = is_op(c, "ReduceSumSquare");
    if (dtype_in(dtype, INTEGERS) && (logs || ops[c->code].dtypes == FLOATS)) x = as_dtype(x, JIT_F64);
    if (logs || squares) x = widened(x);
    if (squares) x = times(x, x);
    if (is_op(c, "ReduceL1")) x = DO(ABS, x);
    x = formula_apply(c->code, VALUES(x),
                      ATTRS(axes_to_reduce(c), BOOL_ATTR("keepdims", int_or(c, "keepdims", 1) != 0)));
    return as_dtype(logs ? DO(LOG, x) : x, dtype);
}

Value *convert_global_pool(const Conversion *c) {
    return apply_to_inputs(c, ATTRS(axes_from(c, input_of(c, 0), 2), KEEPDIMS));
}

// Before opset 13 it covers the axis and all those after it.
Value *convert_softmax(const Conversion *c) {
    Value *x = input_of(c, 0);
    int64_t axis = int_or(c, "axis", c->node->opset < 13 ? 1 : -1);
    if (c->node->opset >= 13 || axis == -1 || (axis >= 0 && axis == x->type.rank - 1))
        return apply_to_inputs(c, ATTRS(INT_ATTR("axis", axis)));
    Value *rows = APPLY(c->graph, c->code, DO_WITH(FLATTEN, x, INT_ATTR("start_dim", axis)));
    return DO_WITH(RESHAPE, rows, LATE_ATTR("shape", DO(SHAPE, x)));
}

Value *convert_layer_norm(const Conversion *c) {
    if (c->node->output_count > 1) {
        Value *x = as_dtype(input_of(c, 0), JIT_F32);
        Attr axes = axes_from(c, x, int_or(c, "axis", -1));
        set_output(c, 1, DO_WITH(MEAN, x, axes, KEEPDIMS));
        set_output(c, 2, DO(RSQRT, shifted(DO_WITH(VAR, x, axes, KEEPDIMS), real_or(c, "epsilon", 1e-5))));
    }
    return apply_to_inputs(c, ATTRS(attr_of(c, "axis", "axis"), attr_of(c, "epsilon", "eps")));
}

Value *convert_rms_norm(const Conversion *c) {
    return as_dtype(apply_to_inputs(c, ATTRS(attr_of(c, "axis", "axis"), attr_of(c, "epsilon", "eps"))),
                    input_of(c, 1)->type.dtype);
}

Value *convert_batch_norm(const Conversion *c) {
    if (int_or(c, "training_mode", 0) || !int_or(c, "is_test", c->node->opset > 6) || !int_or(c, "spatial", 1))
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "only inference with statistics per channel is supported");
    Value *const *in = c->node->inputs;
    return formula_apply(OP_BATCH_NORM, VALUES(in[0], in[3], in[4], in[1], in[2]), ATTRS(attr_of(c, "epsilon", "eps")));
}

Value *convert_mvn(const Conversion *c) {
    static const int64_t all_but_channels[] = {0, 2, 3};
    Attr axes = attr_of(c, "axes", "axis");
    if (!axes.kind) axes = INTS_ATTR("axis", all_but_channels, 3);
    Value *x = widened(input_of(c, 0)), *centred = minus(x, DO_WITH(MEAN, x, axes, KEEPDIMS));
    return as_dtype(over(centred, shifted(DO_WITH(STD, x, axes, KEEPDIMS), 1e-9)), input_of(c, 0)->type.dtype);
}

Value *convert_gemm(const Conversion *c) {
    Value *a = int_or(c, "transA", 0) ? DO(MATRIX_TRANSPOSE, input_of(c, 0)) : input_of(c, 0);
    Value *b = int_or(c, "transB", 0) ? DO(MATRIX_TRANSPOSE, input_of(c, 1)) : input_of(c, 1);
    Value *product = scaled(DO(MATMUL, a, b), real_or(c, "alpha", 1));
    double beta = real_or(c, "beta", 1);
    return input_of(c, 2) && beta != 0 ? plus(product, scaled(input_of(c, 2), beta)) : product;
}

static Value *first_of_last_axis(Value *x, int64_t count) {
    return DO_WITH(SLICE, x, INT_ATTR("starts", 0), INT_ATTR("ends", count), INT_ATTR("axes", -1));
}

Value *convert_rotary(const Conversion *c) {
    Value *operands[] = {input_of(c, 0), input_of(c, 1), input_of(c, 2)};
    int64_t width = int_or(c, "rotary_embedding_dim", 0);
    for (int i = 1; i <= 2; i++) {
        if (width) operands[i] = first_of_last_axis(operands[i], width / 2);
        if (input_of(c, 3)) operands[i] = DO(TAKE, operands[i], input_of(c, 3));
    }
    return formula_apply(OP_ROTARY_EMBEDDING, operands, 3,
                         ATTRS(attr_of(c, "interleaved", "interleaved"), attr_of(c, "num_heads", "num_heads")));
}

enum { MASK = 3, PAST = 4, LENGTHS = 6 }; // Attention's inputs; the past values follow the past keys

// The keys (0) or values (1) with their heads apart, after those of the past.
static Value *present(const Conversion *c, int which) {
    Value *now = DO_WITH(SPLIT_HEADS, input_of(c, 1 + which), INT_ATTR("num_heads", int_or(c, "kv_num_heads", 0)));
    if (input_of(c, PAST + which)) now = joined(VALUES(input_of(c, PAST + which), now), 2);
    set_output(c, 1 + which, now);
    return now;
}

static Value *hiding_value(Value *mask) {
    return number_like(mask, mask && mask->type.dtype == JIT_BOOL ? 0 : -INFINITY);
}

// From opset 24, keys past the end of the mask or past their sequence's length are hidden.
static Value *attention_mask(const Conversion *c, Value *keys) {
    Value *mask = input_of(c, MASK);
    if (mask && c->node->opset >= 24) {
        Value *missing = minus(size_along(keys, 2), size_along(mask, -1));
        Value *pads = DO(STACK, number_like(missing, 0), DO(RELU, missing));
        mask = formula_apply(OP_PAD, VALUES(mask, hiding_value(mask)),
                             ATTRS(LATE_ATTR("pads", pads), INT_ATTR("axes", -1)));
    }
    if (!input_of(c, LENGTHS)) return mask;
    Value *lengths = DO_WITH(EXPAND_DIMS, input_of(c, LENGTHS), INTS_ATTR("axis", ((int64_t[]){1, 2, 3}), 3));
    Value *real = DO(LESS, count_up(c->graph, 0, LATE_ATTR("stop", size_along(keys, 2))), lengths);
    return mask ? DO(WHERE, real, mask, hiding_value(mask)) : real;
}

Value *convert_attention(const Conversion *c) {
    static const char *const stages[] = {"scaled", "masked", "capped", "weights"};
    uint64_t stage = (uint64_t)int_or(c, "qk_matmul_output_mode", 0);
    if (stage >= COUNT_OF(stages)) return refuse_node(c, JIT_ERR_FORMAT, "qk_matmul_output_mode must be 0 to 3");
    Value *keys = present(c, 0), *values = present(c, 1);
    Value *operands[] = {input_of(c, 0), keys, values, attention_mask(c, keys)};
    bool shows = c->node->output_count > 3, offset = input_of(c, PAST) && int_or(c, "is_causal", 0);
    Value *y = formula_apply(
        OP_ATTENTION, operands, operands[MASK] ? 4 : 3,
        ATTRS(attr_of(c, "scale", "scale"), attr_of(c, "is_causal", "is_causal"), attr_of(c, "softcap", "softcap"),
              attr_of(c, "q_num_heads", "num_heads"), STRING_ATTR("scores", shows ? stages[stage] : "none"),
              offset ? LATE_ATTR("causal_offset", size_along(input_of(c, PAST), 2)) : INT_ATTR("causal_offset", 0)));
    if (y && shows) set_output(c, 3, &y[1]);
    return y;
}
