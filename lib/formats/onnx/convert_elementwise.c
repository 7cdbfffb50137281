// ONNX's elementwise operators and constants, where they are not simply one of ours.
#include "lib/formats/onnx/converters.h"

#include <math.h>

static Value *on_pair(const Conversion *c, OpCode code) {
    return APPLY(c->graph, code, input_of(c, 0), input_of(c, 1));
}
static bool is_float(const Value *x) { return dtype_in(x->type.dtype, FLOATS); }

Value *convert_div(const Conversion *c) { return on_pair(c, is_float(input_of(c, 0)) ? OP_DIVIDE : OP_TRUNC_DIVIDE); }
Value *convert_mod(const Conversion *c) { return on_pair(c, int_or(c, "fmod", 0) ? OP_FMOD : OP_REMAINDER); }
Value *convert_bit_shift(const Conversion *c) {
    return on_pair(c, says(c, "direction", "LEFT") ? OP_BITWISE_LEFT_SHIFT : OP_BITWISE_RIGHT_SHIFT);
}
Value *convert_gelu(const Conversion *c) {
    return APPLY(c->graph, says(c, "approximate", "tanh") ? OP_GELU_TANH : OP_GELU, input_of(c, 0));
}
Value *convert_cast(const Conversion *c) {
    return DO_WITH(ASTYPE, input_of(c, 0), DTYPE_ATTR("dtype", dtype_attr(c, "to")));
}
Value *convert_cast_like(const Conversion *c) { return as_dtype(input_of(c, 0), input_of(c, 1)->type.dtype); }

// The exponent may be of any dtype.
Value *convert_pow(const Conversion *c) {
    Value *x = input_of(c, 0), *y = input_of(c, 1);
    if (x->type.dtype == y->type.dtype) return on_pair(c, OP_POW);
    jit_dtype common = !is_float(x) && !is_float(y)              ? JIT_I64
                       : is_float(x) && x->type.dtype != JIT_F64 ? JIT_F32
                                                                 : JIT_F64;
    return as_dtype(DO(POW, as_dtype(x, common), as_dtype(y, common)), x->type.dtype);
}

Value *convert_variadic(const Conversion *c) {
    Value *total = input_of(c, 0);
    for (int i = 1; i < c->node->input_count; i++)
        if (input_of(c, i)) total = APPLY(c->graph, c->code, total, input_of(c, i));
    return total;
}

Value *convert_mean(const Conversion *c) {
    Value *sum = widened(input_of(c, 0));
    for (int i = 1; i < c->node->input_count; i++) sum = plus(sum, widened(input_of(c, i)));
    return as_dtype(over(sum, number_like(sum, c->node->input_count)), input_of(c, 0)->type.dtype);
}

static Value *bound(const Conversion *c, int index, const char *name) {
    return attr_of(c, name, NULL).kind ? number_like(input_of(c, 0), real_or(c, name, 0)) : input_of(c, index);
}

Value *convert_clip(const Conversion *c) {
    Value *x = input_of(c, 0), *low = bound(c, 1, "min"), *high = bound(c, 2, "max");
    if (low) x = DO(MAXIMUM, x, low);
    return high ? DO(MINIMUM, x, high) : x;
}

Value *convert_is_inf(const Conversion *c) {
    Value *x = input_of(c, 0);
    bool negative = int_or(c, "detect_negative", 1), positive = int_or(c, "detect_positive", 1);
    return negative && positive ? DO(ISINF, x)
                                : DO(EQUAL, x,
                                     number_like(x, negative   ? -INFINITY
                                                    : positive ? INFINITY
                                                               : NAN));
}

Value *convert_dropout(const Conversion *c) {
    Value *x = input_of(c, 0);
    const Tensor *training = input_of(c, 2) ? value_constant(input_of(c, 2)) : NULL;
    if (input_of(c, 2) && (!training || type_elements(&training->type) != 1 || tensor_get(training, 0).u))
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "training is not supported: training_mode must be a constant false");
    if (c->node->output_count > 1)
        set_output(c, 1,
                   DO_WITH(BROADCAST_TO, graph_number(c->graph, c->node->opset < 10 ? x->type.dtype : JIT_BOOL, 1),
                           LATE_ATTR("shape", DO(SHAPE, x))));
    return x;
}

Value *convert_quantization(const Conversion *c) {
    jit_dtype dtype = dtype_attr(c, "output_dtype"), precision = dtype_attr(c, "precision");
    Value *operands[] = {input_of(c, 0), precision ? as_dtype(input_of(c, 1), precision) : input_of(c, 1),
                         input_of(c, 2)};
    return APPLY_WITH(c->graph, c->code, operands, operands[2] ? 3 : 2,
                      ATTRS(attr_of(c, "axis", "axis"), attr_of(c, "block_size", "block_size"),
                            dtype ? DTYPE_ATTR("dtype", dtype) : (Attr){.name = "dtype"}));
}

Value *convert_constant(const Conversion *c) {
    Attr value = c->node->attr_count == 1 ? c->node->attrs[0] : (Attr){0};
    if (value.kind == ATTR_LATE) return value.tensor;
    if (value.kind == ATTR_FLOAT) return graph_number(c->graph, JIT_F32, value.f);
    if (value.kind == ATTR_INT) return graph_scalar(c->graph, JIT_I64, (Scalar){.i = value.i});
    if (value.kind != ATTR_INTS) return refuse_node(c, JIT_ERR_UNSUPPORTED, "needs one value, of dense numbers");
    Tensor list = tensor_create(c->graph->arena, &(Type){JIT_I64, 1, {value.count}});
    for (int i = 0; i < value.count; i++) tensor_set(&list, i, (Scalar){.i = value.ints[i]});
    return graph_constant(c->graph, &list);
}

Value *convert_constant_of_shape(const Conversion *c) {
    Attr value = attr_of(c, "value", NULL);
    Value *fill = value.kind == ATTR_LATE ? with_shape(value.tensor, &(Type){0}) : graph_number(c->graph, JIT_F32, 0);
    return DO_WITH(BROADCAST_TO, fill, LATE_ATTR("shape", input_of(c, 0)));
}

Value *convert_range(const Conversion *c) {
    return APPLY_WITH(c->graph, OP_ARANGE, NULL, 0,
                      ATTRS(LATE_ATTR("start", input_of(c, 0)), LATE_ATTR("stop", input_of(c, 1)),
                            LATE_ATTR("step", input_of(c, 2)), DTYPE_ATTR("dtype", input_of(c, 0)->type.dtype)));
}
