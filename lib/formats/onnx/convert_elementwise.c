// ONNX's elementwise operators and constants, where they are not simply one of ours.
#include "lib/formats/onnx/converters.h"

#include <float.h>
#include <math.h>

static Value *on_pair(const Conversion *c, OpCode code) {
    return APPLY(c->graph, code, input_of(c, 0), input_of(c, 1));
}
static bool is_float(const Value *x) { return dtype_in(x->type.dtype, FLOATS); }

Value *convert_div(const Conversion *c) { return on_pair(c, is_float(input_of(c, 0)) ? OP_DIVIDE : OP_TRUNC_DIVIDE); }
Value *convert_mod(const Conversion *c) { return on_pair(c, flag_or(c, "fmod", false) ? OP_FMOD : OP_REMAINDER); }

Value *convert_bit_shift(const Conversion *c) {
    if (!attr_of(c, "direction", NULL).kind) return refuse_node(c, JIT_ERR_FORMAT, "attribute 'direction' is missing");
    return on_pair(c,
                   choice_of(c, "direction", WORDS("LEFT", "RIGHT")) ? OP_BITWISE_RIGHT_SHIFT : OP_BITWISE_LEFT_SHIFT);
}

static Value *gelu_of(const Conversion *c, Value *x) {
    return choice_of(c, "approximate", WORDS("none", "tanh")) ? DO(GELU_TANH, x) : DO(GELU, x);
}

Value *convert_gelu(const Conversion *c) { return gelu_of(c, input_of(c, 0)); }

// GeGLU and SwiGLU.
Value *convert_gated(const Conversion *c) {
    Value *x = widened(input_of(c, 0));
    Value *gate = c->code == OP_GELU ? gelu_of(c, x) : DO_WITH(SWISH, x, attr_of(c, "alpha", "alpha"));
    return as_dtype(times(gate, widened(input_of(c, 1))), input_of(c, 0)->type.dtype);
}

Value *convert_identity(const Conversion *c) {
    return sequence_input(c, 0) ? c->node->inputs[0] : DO(IDENTITY, input_of(c, 0));
}

// Nothing here makes an optional, so an input that is given has an element.
Value *convert_has_element(const Conversion *c) {
    return graph_number(c->graph, JIT_BOOL, sequence_input(c, 0) || input_of(c, 0));
}

// These two take integers, and truncate the real result.
Value *convert_erf(const Conversion *c) {
    return as_dtype(DO(ERF, as_real(input_of(c, 0))), input_of(c, 0)->type.dtype);
}

Value *convert_shrink(const Conversion *c) {
    Value *x = input_of(c, 0);
    return as_dtype(DO_WITH(SHRINK, as_real(x), attr_of(c, "lambd", "lambd"), attr_of(c, "bias", "bias")),
                    x->type.dtype);
}

static bool is_exact_in_f32(const Value *x) {
    jit_dtype dtype = x->type.dtype;
    if (dtype == JIT_F32 || dtype_size(dtype) <= 2) return true;
    if (!value_constant(x) || type_elements(&x->type) != 1) return false;
    Scalar number = tensor_get(value_constant(x), 0);
    return scalar_convert(scalar_convert(number, dtype, JIT_F32), JIT_F32, dtype).u == number.u;
}

// The exponent may be of any dtype, and must not be rounded: that could make an odd one even.
Value *convert_pow(const Conversion *c) {
    Value *x = input_of(c, 0), *y = input_of(c, 1);
    if (x->type.dtype == y->type.dtype) return on_pair(c, OP_POW);
    bool is_narrow = is_float(x) && x->type.dtype != JIT_F64 && is_exact_in_f32(y);
    jit_dtype common = !is_float(x) && !is_float(y) ? JIT_I64 : is_narrow ? JIT_F32 : JIT_F64;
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

// From opset 6 to 10 a bound is an attribute whose default is finite.
static Value *bound(const Conversion *c, int index, const char *name, double fallback) {
    if (input_of(c, index)) return input_of(c, index);
    bool exists = attr_of(c, name, NULL).kind || (c->node->opset >= 6 && c->node->opset < 11);
    return exists ? number_like(input_of(c, 0), real_or(c, name, fallback)) : NULL;
}

Value *convert_clip(const Conversion *c) {
    Value *x = input_of(c, 0), *low = bound(c, 1, "min", -FLT_MAX), *high = bound(c, 2, "max", FLT_MAX);
    if (low) x = DO(MAXIMUM, x, low);
    return high ? DO(MINIMUM, x, high) : x;
}

Value *convert_is_inf(const Conversion *c) {
    Value *x = input_of(c, 0);
    bool negative = flag_or(c, "detect_negative", true), positive = flag_or(c, "detect_positive", true);
    if (negative && positive) return DO(ISINF, x);
    return DO(EQUAL, x, number_like(x, negative ? -INFINITY : positive ? INFINITY : NAN)); // nothing equals NaN
}

Value *convert_constant(const Conversion *c) {
    static const char *const forms[] = {"value",        "sparse_value", "value_float",
                                        "value_floats", "value_int",    "value_ints"};
    Attr value = {0};
    for (int i = 0; i < COUNT_OF(forms) && !value.kind; i++) value = attr_of(c, forms[i], forms[i]);
    refuse_unread_attrs(c);
    if (value.kind == ATTR_FLOAT) return graph_number(c->graph, JIT_F32, value.f);
    if (value.kind == ATTR_INT) return integer(c, value.i);
    return value.kind ? tensor_attr(c, value.name) : refuse_node(c, JIT_ERR_FORMAT, "needs a value");
}

Value *convert_constant_of_shape(const Conversion *c) {
    Attr value = attr_of(c, "value", NULL);
    if (value.kind && value.kind != ATTR_LATE)
        return refuse_node(c, JIT_ERR_FORMAT, "attribute 'value' must be a tensor");
    Value *fill = value.kind ? with_shape(value.tensor, &(Type){0}) : graph_number(c->graph, JIT_F32, 0);
    return noted_as(c->node->narrow_types, DO_WITH(BROADCAST_TO, fill, LATE_ATTR("shape", input_of(c, 0))),
                    value.kind ? narrow_type_of(c->node->narrow_types, value.tensor) : NULL);
}

Value *convert_range(const Conversion *c) {
    jit_dtype dtype = input_of(c, 0)->type.dtype;
    bool in_f64 = dtype_attr(c, "stash_type") == JIT_F64 && dtype_in(dtype, HALVES);
    Value *range = APPLY_WITH(c->graph, OP_ARANGE, NULL, 0,
                              ATTRS(LATE_ATTR("start", input_of(c, 0)), LATE_ATTR("stop", input_of(c, 1)),
                                    LATE_ATTR("step", input_of(c, 2)), DTYPE_ATTR("dtype", in_f64 ? JIT_F64 : dtype)));
    return as_dtype(range, dtype);
}
