// ONNX's quantized operators.
#include "lib/formats/onnx/converters.h"

static Value *as_real(Value *x) { return dtype_in(x->type.dtype, FLOATS) ? x : as_dtype(x, JIT_F64); }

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
    if (narrow) y = DO(CLIP, y, number_like(y, narrow->lowest), number_like(y, narrow->highest));
    return noted_as(c->node->narrow_types, y, narrow);
}
