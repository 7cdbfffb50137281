// ONNX's convolutions, pools and resizes.
#include "lib/formats/onnx/converters.h"

// Our ops would repeat a short list, which ONNX does not allow. An empty one stands for the default.
static Attr list_of(const Conversion *c, const char *name, int per_axis) {
    Attr list = attr_of(c, name, name);
    int rank = input_of(c, 0)->type.rank;
    if (list.kind != ATTR_INTS) return list;
    if (!list.count) return (Attr){.name = name};
    if (rank > 2 && list.count != per_axis * (rank - 2))
        refuse_node(c, JIT_ERR_SHAPE, "attribute '%s' has %d entries, but %s needs %d", name, list.count,
                    show(&input_of(c, 0)->type).text, per_axis * (rank - 2));
    return list;
}

static Attr auto_pad(const Conversion *c) {
    static const char *const ours[] = {"none", "valid", "same_upper", "same_lower", "none"};
    int choice = choice_of(c, "auto_pad", WORDS("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""));
    return STRING_ATTR("auto_pad", ours[choice]);
}

#define SLIDING(c) list_of(c, "strides", 1), list_of(c, "pads", 2), list_of(c, "dilations", 1), auto_pad(c)
#define POOLING(c) list_of(c, "kernel_shape", 1), SLIDING(c), BOOL_ATTR("ceil_mode", flag_or(c, "ceil_mode", false))

// It only repeats what the weight says.
static void check_kernel_shape(const Conversion *c, const Type *weight) {
    Attr taps = list_of(c, "kernel_shape", 1);
    if (!taps.kind || weight->rank < 0) return;
    bool agrees = taps.kind == ATTR_INTS && taps.count == weight->rank - 2;
    for (int i = 0; agrees && i < taps.count; i++)
        agrees = size_at(weight, 2 + i) < 0 || size_at(weight, 2 + i) == taps.ints[i];
    if (!agrees)
        refuse_node(c, JIT_ERR_SHAPE, "attribute 'kernel_shape' does not fit the weight %s", show(weight).text);
}

Value *apply_convolution(const Conversion *c, Value *const *operands, int count) {
    check_kernel_shape(c, &operands[1]->type);
    return APPLY_WITH(c->graph, c->code, operands, count, ATTRS(SLIDING(c), attr_of(c, "group", "groups")));
}

Value *convert_conv(const Conversion *c) {
    return apply_convolution(c, (Value *[]){input_of(c, 0), input_of(c, 1), input_of(c, 2)}, input_of(c, 2) ? 3 : 2);
}

// Like ONNX Runtime, it takes an output_shape that starts with the batch and the channels.
Value *convert_conv_transpose(const Conversion *c) {
    check_kernel_shape(c, &input_of(c, 1)->type);
    Attr shape = attr_of(c, "output_shape", "output_shape");
    if (shape.kind == ATTR_INTS && shape.count > 2 && shape.count == input_of(c, 1)->type.rank)
        shape = INTS_ATTR(shape.name, shape.ints + 2, shape.count - 2);
    else
        shape = list_of(c, "output_shape", 1);
    return apply_to_inputs(c, ATTRS(SLIDING(c), attr_of(c, "group", "groups"), list_of(c, "output_padding", 1), shape));
}

Value *convert_max_pool(const Conversion *c) {
    const char *order = flag_or(c, "storage_order", false) ? "column_major" : "row_major";
    bool has_indices = c->node->output_count > 1;
    return all_outputs(c, apply_to_inputs(c, ATTRS(POOLING(c), STRING_ATTR("indices", has_indices ? order : "none"))));
}

Value *convert_average_pool(const Conversion *c) {
    return apply_to_inputs(c,
                           ATTRS(POOLING(c), BOOL_ATTR("count_include_pad", flag_or(c, "count_include_pad", false))));
}

Value *convert_lp_pool(const Conversion *c) { return apply_to_inputs(c, ATTRS(POOLING(c), attr_of(c, "p", "ord"))); }

// ---- Resizing

// Upsample, and Resize in opset 10, have no choice of coordinates.
static Value *resized_as_before_opset_11(const Conversion *c, Attr scales) {
    const char *linear = c->node->opset < 7 ? "bilinear" : "linear";
    const char *mode = choice_of(c, "mode", WORDS("nearest", "linear", linear)) ? "linear" : "nearest";
    return DO_WITH(RESIZE, input_of(c, 0), scales, STRING_ATTR("mode", mode), STRING_ATTR("coordinates", "asymmetric"),
                   STRING_ATTR("nearest_mode", "ceil_if_shrinking"));
}

Value *convert_upsample(const Conversion *c) {
    if (c->node->opset >= 7) return resized_as_before_opset_11(c, input_or_attr(c, 1, "scales", "scales"));
    const double scales[] = {1, 1, real_or(c, "height_scale", 0), real_or(c, "width_scale", 0)};
    return resized_as_before_opset_11(c, FLOATS_ATTR("scales", scales, COUNT_OF(scales)));
}

#define SAME(name) attr_of(c, #name, #name)

Value *convert_resize(const Conversion *c) {
    if (c->node->opset < 11) return resized_as_before_opset_11(c, optional_input(c, 1, "scales"));
    Attr coordinates = attr_of(c, "coordinate_transformation_mode", "coordinates"), roi = optional_input(c, 1, "roi");
    if (coordinates.kind != ATTR_STRING || strcmp(coordinates.string, "tf_crop_and_resize") != 0)
        roi = (Attr){.name = "roi"}; // the schema says that it has no effect
    return DO_WITH(RESIZE, input_of(c, 0), roi, optional_input(c, 2, "scales"), optional_input(c, 3, "sizes"),
                   coordinates, SAME(axes), SAME(mode), SAME(nearest_mode), SAME(cubic_coeff_a), SAME(antialias),
                   SAME(exclude_outside), SAME(extrapolation_value),
                   attr_of(c, "keep_aspect_ratio_policy", "keep_aspect_ratio"));
}

// A convolution cannot have an empty result, so an input of length 0 is given one element, whose output is dropped.
Value *convert_causal_conv(const Conversion *c) {
    Value *x = input_of(c, 0), *weight = input_of(c, 1), *bias = input_of(c, 2), *length = size_along(x, 2);
    int64_t dilation = attr_of(c, "dilation", NULL).kind ? count_attr(c, "dilation") : 1;
    Value *history = scaled(shifted(size_along(weight, 2), -1), (double)dilation), *none = integer(c, 0);
    Attr last_axis = INT_ATTR("axes", 2);
    Value *whole = input_of(c, 3) ? joined(VALUES(input_of(c, 3), x), 2)
                                  : DO_WITH(PAD, x, LATE_ATTR("pads", DO(STACK, history, none)), last_axis);
    set_output(c, 1, DO_WITH(SLICE, whole, LATE_ATTR("starts", length), INT_ATTR("ends", INT64_MAX), last_axis));
    Value *extra = as_dtype(DO(EQUAL, length, none), JIT_I64);
    whole = DO_WITH(PAD, whole, LATE_ATTR("pads", DO(STACK, none, extra)), last_axis);
    Value *y = formula_apply(OP_CONV, (Value *[]){whole, weight, bias}, bias ? 3 : 2,
                             ATTRS(LATE_ATTR("groups", size_along(x, 1)), INT_ATTR("dilations", dilation)));
    y = shaped_like(DO_WITH(PAD, y, LATE_ATTR("pads", DO(STACK, none, DO(NEGATIVE, extra))), last_axis), x);
    return choice_of(c, "activation", WORDS("none", "silu", "swish")) ? DO(SILU, y) : y;
}
