// bitcast: the same bytes as another dtype. Between sizes, the narrow elements are the digits of a wide one, lowest
// first, so that it needs no alignment and fuses like any other arithmetic.
#include "lib/graph/composites/formula.h"

jit_status infer_bitcast(Node *node) {
    const Type *x = input_type(node, 0);
    Type *output = make_output(node, x);
    output->dtype = (jit_dtype)int_attr(node, "dtype");
    int from = dtype_size(x->dtype), to = dtype_size(output->dtype);
    if (from == to || x->rank < 0) return JIT_OK;
    if (!x->rank)
        return fail_at(node, JIT_ERR_SHAPE, "%s has no axis to regroup as %s", show(x).text, dtype_name(output->dtype));
    Dim *last = &output->dim[x->rank - 1], bytes = dim_times(*last, dim_of(from));
    if (!may_divide(bytes, to))
        return fail_at(node, JIT_ERR_SHAPE, "the last axis of %s is not a whole number of %s", show(x).text,
                       dtype_name(output->dtype));
    *last = dim_is_known(bytes) ? dim_div(bytes, to) : dim_of(JIT_DYNAMIC);
    return JIT_OK;
}

static jit_dtype unsigned_like(jit_dtype dtype) {
    int size = dtype_size(dtype);
    return size == 1 ? JIT_U8 : size == 2 ? JIT_U16 : size == 4 ? JIT_U32 : JIT_U64;
}

// A bool is 0 or 1, so any other byte becomes true.
static Value *reinterpreted(Value *x, jit_dtype dtype) {
    if (!x || x->type.dtype == dtype) return x;
    if (!dtype_in(x->type.dtype, FLOATS) && !dtype_in(dtype, FLOATS)) return as_dtype(x, dtype);
    return DO_WITH(REINTERPRET, x, DTYPE_ATTR("dtype", dtype));
}

static Value *from_digits(Value *digits, const Type *result) {
    int size = dtype_size(digits->type.dtype), count = dtype_size(result->dtype) / size, last = result->rank - 1;
    Value *whole = NULL;
    for (int i = 0; i < count; i++) {
        Value *digit = as_dtype(sliced(digits, last, i, result->dim[last], count), unsigned_like(result->dtype));
        whole = i ? DO(BITWISE_OR, whole, DO(BITWISE_LEFT_SHIFT, digit, number_like(digit, 8 * size * i))) : digit;
    }
    return whole;
}

static Value *to_digits(Value *whole, const Type *result) {
    int size = dtype_size(result->dtype), count = dtype_size(whole->type.dtype) / size;
    Value *column = with_shape(whole, &SHAPE(type_count(&whole->type), dim_of(1))), *digits[sizeof(uint64_t)];
    for (int i = 0; i < count; i++)
        digits[i] =
            as_dtype(DO(BITWISE_RIGHT_SHIFT, column, number_like(column, 8 * size * i)), unsigned_like(result->dtype));
    return with_shape(joined(digits, count, 1), result);
}

DEFINITION(bitcast) {
    Value *x = node_input(node, 0);
    const Type *result = &node->outputs->type;
    int growth = dtype_size(result->dtype) - dtype_size(x->type.dtype);
    if (!growth) return reinterpreted(x, result->dtype);
    Value *bits = reinterpreted(x, unsigned_like(x->type.dtype));
    if (!bits || type_is_empty(result)) return zeros_for(node);
    return reinterpreted(growth > 0 ? from_digits(bits, result) : to_digits(bits, result), result->dtype);
}
