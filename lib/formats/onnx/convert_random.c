// ONNX's random operators. Each node draws a key of its own at every run.
#include "lib/formats/onnx/converters.h"
#include "lib/graph/defaults.h"

// A seed is a float, but for Dropout's. Its bits tell all of them apart.
static Value *drawn(const Conversion *c, OpCode code, Attr shape, jit_dtype dtype) {
    Attr seed = attr_of(c, "seed", "seed");
    if (seed.kind == ATTR_FLOAT) seed = INT_ATTR("seed", ((Scalar){.f = seed.f}).i);
    Value *key = APPLY_WITH(c->graph, OP_RANDOM_KEY, NULL, 0, ATTRS(seed));
    return formula_apply(code, VALUES(key), ATTRS(shape, DTYPE_ATTR("dtype", dtype)));
}

static Value *uniform_like(const Conversion *c, Value *x) {
    return x ? drawn(c, OP_RANDOM_UNIFORM, LATE_ATTR("shape", DO(SHAPE, x)), x->type.dtype) : NULL;
}

Value *convert_random(const Conversion *c) {
    Value *like = strstr(c->node->op_type, "Like") ? input_of(c, 0) : NULL;
    jit_dtype dtype = dtype_or(c, "dtype", like ? like->type.dtype : JIT_F32);
    Value *x =
        widened(drawn(c, c->code, like ? LATE_ATTR("shape", DO(SHAPE, like)) : attr_of(c, "shape", "shape"), dtype));
    bool is_uniform = c->code == OP_RANDOM_UNIFORM;
    double offset = real_or(c, is_uniform ? "low" : "mean", 0);
    return as_dtype(shifted(scaled(x, is_uniform ? real_or(c, "high", 1) - offset : real_or(c, "scale", 1)), offset),
                    dtype);
}

Value *convert_bernoulli(const Conversion *c) {
    Value *chance = widened(input_of(c, 0));
    return as_dtype(DO(LESS, uniform_like(c, chance), chance), dtype_or(c, "dtype", input_of(c, 0)->type.dtype));
}

// A sample is the number of running totals that a point below the last one has passed.
Value *convert_multinomial(const Conversion *c) {
    Value *totals = DO(CUMULATIVE_SUM, DO(SOFTMAX, as_dtype(input_of(c, 0), JIT_F64)));
    Value *shape = DO(STACK, size_along(totals, 0), integer(c, int_or(c, "sample_size", 1)), integer(c, 1));
    Value *points = drawn(c, OP_RANDOM_UNIFORM, LATE_ATTR("shape", shape), JIT_F64);
    totals = with_axis_at(totals, 1);
    points = times(points, part_of(totals, -1, -1, INT64_MAX));
    Value *passed = as_dtype(DO(LESS_EQUAL, part_of(totals, -1, 0, -1), points), dtype_or(c, "dtype", JIT_I32));
    return DO_WITH(SUM, passed, INT_ATTR("axis", -1));
}

// Outside training the ratio is 0, which keeps every element as it is.
static Value *dropped(const Conversion *c) {
    Value *x = widened(input_of(c, 0));
    if (!x) return NULL;
    Value *ratio = input_of(c, 1) ? as_dtype(input_of(c, 1), x->type.dtype) : number_like(x, 0.5);
    ratio = DO(WHERE, input_of(c, 2), ratio, number_like(x, 0));
    Value *is_kept = DO(GREATER_EQUAL, uniform_like(c, x), ratio);
    set_output(c, 1, is_kept);
    Value *scale = DO(RECIPROCAL, one_minus(ratio));
    return as_dtype(times(times(x, as_dtype(is_kept, x->type.dtype)), scale), input_of(c, 0)->type.dtype);
}

Value *convert_dropout(const Conversion *c) {
    Value *x = input_of(c, 0);
    const Tensor *training = input_of(c, 2) ? final_constant(input_of(c, 2)) : NULL;
    if (input_of(c, 2) && (!training || type_elements(&training->type) != 1 || tensor_get(training, 0).u))
        return dropped(c);
    if (c->node->opset < 7 && !int_or(c, "is_test", 0))
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "training is not supported: is_test must be 1");
    input_or_attr(c, 1, "ratio", NULL); // like the seed, it matters only in training
    ignore_attr(c, "seed");
    if (c->node->output_count > 1) set_output(c, 1, filled_like(x, c->node->opset < 10 ? x->type.dtype : JIT_BOOL, 1));
    return x;
}
