// ONNX's quantized operators.
#include "lib/formats/onnx/converters.h"

static Value *quantization(const Conversion *c, Value *x, Value *scale, jit_dtype dtype) {
    Value *operands[] = {x, scale, input_of(c, 2)};
    return APPLY_WITH(c->graph, c->code, operands, operands[2] ? 3 : 2,
                      ATTRS(attr_of(c, "axis", "axis"), attr_of(c, "block_size", "block_size"),
                            dtype ? DTYPE_ATTR("dtype", dtype) : (Attr){.name = "dtype"}));
}

Value *convert_dequantize(const Conversion *c) {
    return quantization(c, input_of(c, 0), input_of(c, 1), dtype_attr(c, "output_dtype"));
}

// x and the scale may be integers. The scale's dtype is that of the division.
Value *convert_quantize(const Conversion *c) {
    const NarrowType *narrow = int_or(c, "output_dtype", 0) ? narrow_attr(c, "output_dtype") : narrow_input(c, 2);
    jit_dtype precision = dtype_attr(c, "precision"), dtype = narrow ? narrow->carrier : dtype_attr(c, "output_dtype");
    Value *scale = precision ? as_dtype(input_of(c, 1), precision) : as_real(input_of(c, 1));
    Value *y = quantization(c, as_real(input_of(c, 0)), scale, dtype);
    if (narrow && dtype_in(dtype, FLOATS)) return cast_to_narrow(c, y, narrow, ROUND_NEAREST);
    if (y && dtype_in(y->type.dtype, FLOATS))
        return refuse_node(c, JIT_ERR_DTYPE, "cannot give %s", dtype_name(y->type.dtype));
    ignore_attr(c, "saturate"); // integers always do
    if (narrow) y = clipped(y, narrow->lowest, narrow->highest);
    return noted_as(c->node->narrow_types, y, narrow);
}

// The range always holds 0. If that is all, the scale is 1.
Quantized quantized_by_range(Value *x) {
    Value *zero = number_like(x, 0), *low = DO(MINIMUM, DO(MIN, x), zero), *high = DO(MAXIMUM, DO(MAX, x), zero);
    Value *step = over(minus(high, low), number_like(x, UINT8_MAX));
    Value *scale = DO(WHERE, DO(EQUAL, high, low), number_like(x, 1), step);
    Value *zero_point = DO(QUANTIZE, DO(NEGATIVE, low), scale);
    return (Quantized){DO(QUANTIZE, x, scale, zero_point), scale, zero_point};
}

Value *convert_dynamic_quantize(const Conversion *c) {
    Value *x = input_of(c, 0);
    if (x->type.dtype != JIT_F32) return refuse_node(c, JIT_ERR_DTYPE, "x must be f32, not %s", show(&x->type).text);
    Quantized y = quantized_by_range(x);
    set_output(c, 1, y.scale);
    set_output(c, 2, y.zero_point);
    return y.integers;
}

// ---- Integer products

// `at` lists the inputs that are the two operands and their zero points.
static Value *integer_product(const Conversion *c, const int *at) {
    Value *operands[4];
    for (int i = 0; i < COUNT_OF(operands); i++)
        operands[i] = input_of(c, at[i]) ? input_of(c, at[i]) : number_like(input_of(c, at[i % 2]), 0);
    if (narrow_input(c, at[0]) || narrow_input(c, at[1]))
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "only operands of INT8 and UINT8 are supported");
    return c->code == OP_CONV_INTEGER ? apply_convolution(c, operands, COUNT_OF(operands))
                                      : APPLY_WITH(c->graph, c->code, operands, COUNT_OF(operands), NULL, 0);
}

Value *convert_integer_product(const Conversion *c) { return integer_product(c, (int[]){0, 1, 2, 3}); }

enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

// The factor is rounded as the scales are. Its product with a sum is taken in f64, as ONNX's reference does.
static Value *requantized(const Conversion *c, Value *sums, Value *a_scale, Value *b_scale) {
    if (!may_be_one_number(&input_of(c, Y_SCALE)->type) || !may_be_one_number(&input_of(c, Y_ZERO)->type))
        return refuse_node(c, JIT_ERR_SHAPE, "the result takes one scale and zero point, not %s and %s",
                           show(&input_of(c, Y_SCALE)->type).text, show(&input_of(c, Y_ZERO)->type).text);
    if (narrow_input(c, Y_ZERO)) return refuse_node(c, JIT_ERR_UNSUPPORTED, "the result must be INT8 or UINT8");
    Value *factor = over(times(a_scale, b_scale), input_of(c, Y_SCALE));
    Value *steps = times(as_dtype(sums, JIT_F64), as_dtype(factor, JIT_F64));
    return shaped_like(DO(QUANTIZE, steps, number_like(steps, 1), input_of(c, Y_ZERO)), sums);
}

// One number, one for each row of a or column of b, or shaped as that operand with a depth of 1.
static Value *per_line(const Conversion *c, int operand) {
    Value *scale = input_of(c, operand + 1);
    const Type *x = &input_of(c, operand)->type;
    if (operand == A && scale->type.rank == 1) scale = with_axis_at(scale, 1);
    if (!scale || x->rank < 0 || may_be_one_number(&scale->type)) return scale;
    Type lines = *x;
    if (input_of(c, A)->type.rank != 1 && input_of(c, B)->type.rank != 1 && x->rank) {
        lines.dim[x->rank - (operand == A ? 1 : 2)] = dim_of(1);
    } else if (operand == B && x->rank == 2 && scale->type.rank == 1) {
        lines = SHAPE(x->dim[1]);
    } else {
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "the scale %s is not supported in a product with a vector",
                           show(&input_of(c, operand + 1)->type).text);
    }
    if (may_broadcast_to(&scale->type, &lines)) return scale;
    return refuse_node(c, JIT_ERR_SHAPE, "the scale %s is not one number or one for each %s of %s",
                       show(&input_of(c, operand + 1)->type).text, operand == A ? "row" : "column", show(x).text);
}

Value *convert_qlinear_matmul(const Conversion *c) {
    Value *sums = integer_product(c, (int[]){A, B, A_ZERO, B_ZERO}), *rows = per_line(c, A);
    return requantized(c, sums, rows, per_line(c, B));
}

// One number, or one for each output channel, ready to broadcast against [batch, channels, spatial...].
static Value *per_channel(const Conversion *c, Value *vector) {
    if (!vector) return NULL;
    const Type *weight = &input_of(c, B)->type;
    if (vector->type.rank > 1 || (weight->rank > 0 && !may_broadcast_to(&vector->type, &SHAPE(weight->dim[0]))))
        return refuse_node(c, JIT_ERR_SHAPE, "%s is not one number or one for each output channel of the weight %s",
                           show(&vector->type).text, show(weight).text);
    Value *spatial = part_of(DO(SHAPE, input_of(c, B)), 0, 2, INT64_MAX);
    Value *ones = DO_WITH(BROADCAST_TO, number_like(spatial, 1), LATE_ATTR("shape", DO(SHAPE, spatial)));
    Value *all = DO_WITH(RESHAPE, number_like(spatial, -1), INT_ATTR("shape", 1));
    return with_sizes(vector, DO(CONCAT, all, ones));
}

Value *convert_qlinear_conv(const Conversion *c) {
    Value *sums = integer_product(c, (int[]){A, B, A_ZERO, B_ZERO});
    if (input_of(c, BIAS)) sums = plus(sums, per_channel(c, input_of(c, BIAS)));
    if (!may_be_one_number(&input_of(c, A_SCALE)->type))
        return refuse_node(c, JIT_ERR_SHAPE, "x takes one scale, not %s", show(&input_of(c, A_SCALE)->type).text);
    return requantized(c, sums, input_of(c, A_SCALE), per_channel(c, input_of(c, B_SCALE)));
}
