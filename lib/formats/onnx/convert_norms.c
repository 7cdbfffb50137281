// ONNX's normalization layers.
#include "lib/formats/onnx/converters.h"

// The row's norm of x, with the node's weight and bias.
static Value *normalized(const Conversion *c, Value *x, Attr extent) {
    Value *bias = c->code == OP_RMS_NORM ? NULL : input_of(c, 2);
    Value *operands[] = {at_precision(c, "stash_type", x), input_of(c, 1), bias};
    return formula_apply(c->code, operands, bias ? 3 : 2, ATTRS(extent, attr_of(c, "epsilon", "eps")));
}

Value *convert_layer_norm(const Conversion *c) {
    Value *x = input_of(c, 0);
    if (c->node->output_count > 1) {
        jit_dtype stash = dtype_or(c, "stash_type", JIT_F32);
        Value *wide = widened(at_precision(c, "stash_type", x));
        Attr axes = axes_from(c, x, int_or(c, "axis", -1));
        set_output(c, 1, as_dtype(DO_WITH(MEAN, wide, axes, KEEPDIMS), stash));
        Value *variance = DO_WITH(VAR, wide, axes, KEEPDIMS);
        set_output(c, 2, as_dtype(DO(RSQRT, shifted(variance, real_or(c, "epsilon", 1e-5))), stash));
    }
    return as_dtype(normalized(c, x, attr_of(c, "axis", "axis")), x->type.dtype);
}

// The result is in the weight's dtype, and must not be rounded to that of x on the way.
Value *convert_rms_norm(const Conversion *c) {
    Value *x = input_of(c, 0);
    jit_dtype dtype = input_of(c, 1)->type.dtype;
    if (x->type.dtype != dtype) x = dtype == JIT_F64 ? as_dtype(x, dtype) : widened(x);
    return as_dtype(normalized(c, x, attr_of(c, "axis", "axis")), dtype);
}

Value *convert_group_norm(const Conversion *c) {
    Value *x = input_of(c, 0);
    return as_dtype(normalized(c, x, attr_of(c, "num_groups", "num_groups")), x->type.dtype);
}

// In training, the batch's own statistic is used, and moves the running one, which is input and output `which`.
static Value *channel_statistic(const Conversion *c, Value *x, OpCode code, int which) {
    Value *running = input_of(c, 2 + which);
    double momentum = real_or(c, "momentum", 0.9);
    if (!flag_or(c, "training_mode", false)) return running;
    x = DO_WITH(FLATTEN, with_axis_at(widened(x), -1), INT_ATTR("start_dim", 2));
    Value *own = formula_apply(code, VALUES(x), ATTRS(LIST_ATTR("axis", 0, 2)));
    Value *kept = own ? scaled(as_dtype(running, own->type.dtype), momentum) : NULL;
    set_output(c, which, as_dtype(plus(kept, scaled(own, 1 - momentum)), running->type.dtype));
    return own;
}

// A vector is a batch with one channel.
Value *convert_batch_norm(const Conversion *c) {
    if (!int_or(c, "is_test", c->node->opset > 6) || !int_or(c, "spatial", 1))
        return refuse_node(c, JIT_ERR_UNSUPPORTED,
                           "only inference with statistics per channel is supported in this opset");
    bool is_vector = input_of(c, 0)->type.rank == 1;
    Value *x = is_vector ? with_axis_at(input_of(c, 0), 1) : input_of(c, 0);
    Value *mean = channel_statistic(c, x, OP_MEAN, 1), *variance = channel_statistic(c, x, OP_VAR, 2);
    x = formula_apply(OP_BATCH_NORM, VALUES(x, mean, variance, input_of(c, 1), input_of(c, 2)),
                      ATTRS(attr_of(c, "epsilon", "eps")));
    return is_vector ? DO_WITH(SQUEEZE, x, INT_ATTR("axis", 1)) : x;
}
