// Linear quantization. A scale or zero point is one number, a vector along the axis, or, with a block size, shaped as
// x but for one element per block along the axis.
#include "lib/graph/composites/formula.h"

#include <inttypes.h>

static bool is_one_number(const Type *type) { return type->rank <= 1 && dim_equal(type_count(type), 1); }

static jit_status check_parameter(const Node *node, const Type *parameter) {
    const Type *x = input_type(node, 0);
    if (has_late_attr(node) || !type_is_static(x) || !type_is_static(parameter) || is_one_number(parameter))
        return JIT_OK;
    TRY(check_axes(node, "axis", x->rank));
    int axis = node_axis(node);
    int64_t block_size = int_attr(node, "block_size");
    Type wanted = SHAPE(x->dim[axis]);
    if (block_size > 0) {
        wanted = *x;
        wanted.dim[axis] = dim_of(ceil_div(size_at(x, axis), block_size));
    }
    if (type_same_shape(parameter, &wanted)) return JIT_OK;
    wanted.dtype = parameter->dtype;
    return fail_at(node, JIT_ERR_SHAPE,
                   "a scale or zero point does not fit x: it is %s, but %s with axis=%d and block_size=%" PRId64
                   " takes %s or one number",
                   show(parameter).text, show(x).text, axis, block_size, show(&wanted).text);
}

static jit_status infer_quantization(Node *node, jit_dtype dtype, DtypeSet results) {
    const Attr *asked = node_attr(node, "dtype");
    if (asked->kind) dtype = (jit_dtype)asked->i;
    if (!dtype_in(dtype, results)) return fail_at(node, JIT_ERR_DTYPE, "cannot give %s", dtype_name(dtype));
    if (!has_late_attr(node) && int_attr(node, "block_size") < 0)
        return fail_at(node, JIT_ERR_ARGUMENT, "block_size is %" PRId64 ", which is negative",
                       int_attr(node, "block_size"));
    TRY(check_dtype(node, 1, FLOATS));
    if (node->operand_count > 2) TRY(check_dtype(node, 2, NUMBERS));
    for (int i = 1; i < node->operand_count; i++) TRY(check_parameter(node, input_type(node, i)));
    make_output(node, input_type(node, 0))->dtype = dtype;
    return check_same_dtypes(node, 0, 1);
}

jit_status infer_quantize(Node *node) {
    return infer_quantization(node, node->operand_count > 2 ? input_type(node, 2)->dtype : JIT_U8, NUMBERS);
}

jit_status infer_dequantize(Node *node) { return infer_quantization(node, input_type(node, 1)->dtype, FLOATS); }

// An operand, in this dtype and ready to broadcast against x.
static Value *parameter(const Node *node, int operand, jit_dtype dtype) {
    const Type *x = input_type(node, 0);
    Value *value = as_dtype(node_input(node, operand), dtype);
    if (is_one_number(input_type(node, operand))) return with_shape(value, &(Type){0});
    int axis = node_axis(node);
    int64_t block_size = min64(int_attr(node, "block_size"), size_at(x, axis));
    if (int_attr(node, "block_size") <= 0) return with_new_axes(value, 1, x->rank - 1 - axis);
    return sliced(DO_WITH(REPEAT, value, INT_ATTR("repeats", block_size), INT_ATTR("axis", axis)), axis, 0,
                  size_at(x, axis), 1);
}

static bool has_offset(const Node *node) { return node->operand_count > 2 && !is_all_zeros(node_input(node, 2)); }

// A float in which a sum with this quantized dtype is exact.
static jit_dtype exact_for(jit_dtype quantized, jit_dtype real) {
    return (dtype_size(quantized) > 2 && quantized != JIT_F32) || real == JIT_F64 ? JIT_F64 : JIT_F32;
}

// The division rounds in the scale's dtype, which decides the ties.
DEFINITION(quantize) {
    jit_dtype real = input_type(node, 1)->dtype, exact = exact_for(node->outputs->type.dtype, real);
    Value *x = as_dtype(node_input(node, 0), real);
    Value *steps = over(x, parameter(node, 1, real));
    bool is_whole = dtype_in(node->outputs->type.dtype, INTEGERS);
    if (is_whole) steps = DO(ROUND, steps);
    if (is_whole ? !has_offset(node) : node->operand_count < 3) return steps; // in floats, adding 0 changes -0
    steps = as_dtype(steps, exact);
    return plus(steps, parameter(node, 2, exact));
}

DEFINITION(dequantize) {
    jit_dtype exact = exact_for(input_type(node, 0)->dtype, node->outputs->type.dtype);
    Value *steps = as_dtype(node_input(node, 0), exact);
    if (has_offset(node)) steps = minus(steps, parameter(node, 2, exact));
    return times(steps, parameter(node, 1, exact));
}
