// ONNX's casts, narrow types included.
#include "lib/formats/onnx/converters.h"

#include <math.h>

// Before opset 24, an infinity became NaN in the floats that have one zero, even where they saturate.
Value *cast_to_narrow(const Conversion *c, Value *x, const NarrowType *type, PowerRounding rounding) {
    Value *y = narrowed(x, type, flag_or(c, "saturate", true), rounding);
    if (y && type->specials == NAN_FOR_NEG_ZERO && c->node->opset < 24 && dtype_in(x->type.dtype, FLOATS))
        y = DO(WHERE, DO(ISINF, x), number_like(y, NAN), y);
    return noted_as(c->node->narrow_types, y, type);
}

// It always makes a new value, which has no narrow type even if x has one.
static Value *cast(const Conversion *c, const NarrowType *narrow, jit_dtype dtype) {
    PowerRounding rounding = (PowerRounding)choice_of(c, "round_mode", WORDS("up", "down", "nearest"));
    if (narrow) return cast_to_narrow(c, input_of(c, 0), narrow, rounding);
    ignore_attr(c, "saturate"); // it applies only to 8-bit floats
    return DO_WITH(ASTYPE, input_of(c, 0), DTYPE_ATTR("dtype", dtype));
}

static jit_dtype target_of(const Conversion *c) {
    if (narrow_attr(c, "to")) return narrow_attr(c, "to")->carrier;
    if (!dtype_attr(c, "to")) refuse_node(c, JIT_ERR_FORMAT, "attribute 'to' is missing");
    return dtype_attr(c, "to");
}

Value *convert_cast(const Conversion *c) { return cast(c, narrow_attr(c, "to"), target_of(c)); }
Value *convert_cast_like(const Conversion *c) { return cast(c, narrow_input(c, 1), input_of(c, 1)->type.dtype); }

Value *convert_bit_cast(const Conversion *c) {
    Value *x = input_of(c, 0);
    const NarrowType *narrow = narrow_attr(c, "to");
    jit_dtype dtype = target_of(c);
    if (narrow_input(c, 0))
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "the bits of %s are not supported", narrow_input(c, 0)->name);
    if (!dtype) return NULL;
    if ((narrow ? narrow->bits : 8 * dtype_size(dtype)) != 8 * dtype_size(x->type.dtype))
        return refuse_node(c, JIT_ERR_DTYPE, "%s and %s differ in width", dtype_name(x->type.dtype),
                           narrow ? narrow->name : dtype_name(dtype));
    Value *bits = DO_WITH(BITCAST, x, DTYPE_ATTR("dtype", narrow ? JIT_U8 : dtype));
    return narrow ? noted_as(c->node->narrow_types, decoded_codes(bits, narrow), narrow) : bits;
}
