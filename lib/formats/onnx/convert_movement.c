// ONNX's operators that rearrange elements or read shapes.
#include "lib/formats/onnx/converters.h"

static Value *on_first(const Conversion *c, const Attr *attrs, int attr_count) {
    return formula_apply(c->code, VALUES(input_of(c, 0)), attrs, attr_count);
}

// The second input is the op's one attribute.
Value *convert_with_list(const Conversion *c) {
    return on_first(c, ATTRS(LATE_ATTR(ops[c->code].attrs->name, input_of(c, 1))));
}
Value *convert_squeeze(const Conversion *c) { return on_first(c, ATTRS(input_or_attr(c, 1, "axes", "axis"))); }

Value *convert_reshape(const Conversion *c) {
    return on_first(
        c, ATTRS(input_or_attr(c, 1, "shape", "shape"), BOOL_ATTR("copy_zeros", !flag_or(c, "allowzero", false))));
}

static bool may_be_below(const Value *list, int64_t limit) {
    const Tensor *known = value_constant(list);
    for (int64_t i = 0; known && i < type_elements(&known->type); i++)
        if (tensor_get(known, i).i < limit) return true;
    return !known;
}

// Going backwards from before the axis, ONNX starts at the first element where Python, and so our slice, takes none.
static Attr slice_starts(const Conversion *c) {
    Value *starts = input_of(c, 1), *axes = input_of(c, 3), *steps = input_of(c, 4);
    if (!starts || !steps || !may_be_below(steps, 0) || !may_be_below(starts, -1))
        return input_or_attr(c, 1, "starts", "starts");
    Value *sizes = DO(SHAPE, input_of(c, 0));
    sizes = DO(TAKE, sizes, axes ? axes : indices_below(DO(SIZE, starts)));
    return LATE_ATTR("starts", DO(MAXIMUM, as_dtype(starts, JIT_I64), DO(NEGATIVE, sizes)));
}

Value *convert_slice(const Conversion *c) {
    Value *steps = input_of(c, 4);
    return on_first(c, ATTRS(slice_starts(c), input_or_attr(c, 2, "ends", "ends"), input_or_attr(c, 3, "axes", "axes"),
                             steps ? LATE_ATTR("steps", steps) : (Attr){.name = "steps"}));
}

Value *convert_split(const Conversion *c) {
    if (int_or(c, "num_outputs", c->node->output_count) != c->node->output_count)
        return refuse_node(c, JIT_ERR_FORMAT, "num_outputs differs from its %d outputs", c->node->output_count);
    return all_outputs(c, on_first(c, ATTRS(INT_ATTR("sections", c->node->output_count),
                                            input_or_attr(c, 1, "split", "sizes"), attr_of(c, "axis", "axis"))));
}

// An extra axis at each end leaves neither side of the cut without one.
Value *convert_flatten(const Conversion *c) {
    int64_t axis = clamp64(int_or(c, "axis", 1), INT32_MIN, INT32_MAX);
    Value *x = DO_WITH(EXPAND_DIMS, input_of(c, 0), LIST_ATTR("axis", 0, -1));
    return DO_WITH(FLATTEN, DO_WITH(FLATTEN, x, INT_ATTR("start_dim", axis < 0 ? axis - 1 : axis + 1)),
                   INT_ATTR("end_dim", -2));
}

Value *convert_shape(const Conversion *c) {
    Value *sizes = DO(SHAPE, input_of(c, 0));
    int64_t start = int_or(c, "start", 0), end = int_or(c, "end", INT64_MAX);
    return start || end < INT64_MAX ? part_of(sizes, 0, start, end) : sizes;
}

Value *convert_pad(const Conversion *c) {
    Value *x = input_of(c, 0), *value = input_of(c, 2) ? input_of(c, 2) : number_like(x, real_or(c, "value", 0));
    return formula_apply(
        OP_PAD, VALUES(x, value),
        ATTRS(input_or_attr(c, 1, "pads", "pads"), input_or_attr(c, 3, "axes", "axes"), attr_of(c, "mode", "mode")));
}

Value *convert_trilu(const Conversion *c) {
    return formula_apply(int_or(c, "upper", 1) ? OP_TRIU : OP_TRIL, VALUES(input_of(c, 0)),
                         ATTRS(input_or_attr(c, 1, "k", "k")));
}

Value *convert_tensor_scatter(const Conversion *c) {
    Value *starts = input_of(c, 2);
    if (!starts) starts = DO_WITH(RESHAPE, graph_number(c->graph, JIT_I64, 0), INT_ATTR("shape", 1));
    Attr circular = BOOL_ATTR("circular", choice_of(c, "mode", WORDS("linear", "circular")));
    return formula_apply(OP_UPDATE_CACHE, VALUES(input_of(c, 0), input_of(c, 1), starts),
                         ATTRS(attr_of(c, "axis", "axis"), circular));
}

Value *convert_cumulative(const Conversion *c) {
    Value *x = input_of(c, 0), *axis = input_of(c, 1);
    bool reverse = flag_or(c, "reverse", false);
    if (reverse) x = DO_WITH(FLIP, x, LATE_ATTR("axis", axis));
    x = formula_apply(c->code, VALUES(x), ATTRS(LATE_ATTR("axis", axis)));
    if (flag_or(c, "exclusive", false)) {
        x = formula_apply(OP_PAD, VALUES(x, number_like(x, c->code == OP_CUMULATIVE_PROD)),
                          ATTRS(LIST_ATTR("pads", 1, 0), LATE_ATTR("axes", axis)));
        x = DO_WITH(SLICE, x, INT_ATTR("starts", 0), INT_ATTR("ends", -1), LATE_ATTR("axes", axis));
    }
    return reverse ? DO_WITH(FLIP, x, LATE_ATTR("axis", axis)) : x;
}
