// The small fusions that ONNX Runtime's optimizer writes into a model. Halves are computed in f32 and rounded once.
#include "lib/formats/onnx/microsoft/converters.h"

static Value *with_bias(Value *x, Value *bias) { return bias ? plus(x, widened(bias)) : x; }

// The row's activation, after a bias.
Value *convert_biased(const Conversion *c) {
    Value *x = input_of(c, 0);
    return as_dtype(formula_apply(c->code, VALUES(with_bias(widened(x), input_of(c, 1))), NULL, 0), x->type.dtype);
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
        Attr last = INT_ATTR("axis", -1), keepdims = BOOL_ATTR("keepdims", true);
        Value *spread = is_centred ? DO_WITH(VAR, sum, last, keepdims) : DO_WITH(MEAN, DO(SQUARE, sum), last, keepdims);
        set_output(c, 1, DO_WITH(MEAN, sum, last, keepdims));
        set_output(c, 2, DO(RSQRT, shifted(spread, epsilon)));
        set_output(c, 3, as_dtype(sum, dtype));
    }
    Value *operands[] = {sum, input_of(c, 2), is_centred ? input_of(c, 3) : NULL};
    return as_dtype(formula_apply(c->code, operands, operands[2] ? 3 : 2, ATTRS(FLOAT_ATTR("eps", epsilon))), dtype);
}
