// ONNX's operators that sort, or that pick as many elements as the data say.
#include "lib/formats/onnx/converters.h"

static Value *flattened(Value *x) { return DO_WITH(RESHAPE, x, INT_ATTR("shape", -1)); }
static Value *true_positions(Value *mask) { return flattened(DO(NONZERO, flattened(mask))); }
static Value *taken(Value *x, Value *indices, int64_t axis) {
    return formula_apply(OP_TAKE, VALUES(x, indices), ATTRS(INT_ATTR("axis", axis)));
}

Value *convert_top_k(const Conversion *c) {
    ignore_attr(c, "sorted"); // without it, any order will do
    Value *results = DO_WITH(TOP_K, input_of(c, 0), input_or_attr(c, 1, "k", "k"), attr_of(c, "axis", "axis"),
                             BOOL_ATTR("largest", flag_or(c, "largest", true)));
    if (results) set_output(c, 1, &results[1]);
    return results;
}

Value *convert_compress(const Conversion *c) {
    Value *x = attr_of(c, "axis", "axis").kind ? input_of(c, 0) : flattened(input_of(c, 0));
    return taken(x, true_positions(input_of(c, 1)), int_or(c, "axis", 0));
}
