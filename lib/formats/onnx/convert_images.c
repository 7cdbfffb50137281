// ONNX's operators on images, other than those that slide a window over their input.
#include "lib/formats/onnx/converters.h"

static Value *tail_of(Value *list, int64_t start) { return part_of(list, 0, start, INT64_MAX); }
static Value *product_of(Value *list) { return DO_WITH(PROD, list, KEEPDIMS); }
static Value *zeros_of(Value *like, Value *sizes) {
    return DO_WITH(BROADCAST_TO, number_like(like, 0), LATE_ATTR("shape", sizes));
}

// The row-major strides for a list of sizes.
static Value *strides_of(Value *sizes) {
    Value *later = DO(CONCAT, tail_of(sizes, 1), with_axis_at(number_like(sizes, 1), 0));
    return DO(FLIP, DO(CUMULATIVE_PROD, DO(FLIP, later)));
}

// A row for each element of a tensor of these sizes, which holds its coordinates.
static Value *coordinates_in(Value *sizes) {
    Value *flat = with_axis_at(indices_below(product_of(sizes)), 1);
    return DO(FMOD, DO(TRUNC_DIVIDE, flat, strides_of(sizes)), sizes);
}

static Value *list_or(const Conversion *c, const char *name, Value *like, double fallback) {
    Value *list = tensor_attr(c, name);
    return list ? shaped_like(list, like) : filled_like(like, JIT_I64, fallback);
}

// ---- Sampling

Value *convert_affine_grid(const Conversion *c) {
    bool aligns = flag_or(c, "align_corners", false);
    Value *theta = widened(input_of(c, 0)), *sizes = tail_of(input_of(c, 1), 2);
    jit_dtype dtype = theta ? theta->type.dtype : JIT_F32;
    Value *points = shifted(scaled(as_dtype(coordinates_in(sizes), dtype), 2), !aligns);
    points = shifted(over(points, as_dtype(DO(MAXIMUM, shifted(sizes, -aligns), integer(c, 1)), dtype)), -1);
    points = formula_apply(OP_PAD, VALUES(DO_WITH(FLIP, points, INT_ATTR("axis", 1)), number_like(theta, 1)),
                           ATTRS(LIST_ATTR("pads", 0, 0, 0, 1)));
    Value *grid = DO(MATMUL, points, DO(MATRIX_TRANSPOSE, theta));
    Value *shape = DO(CONCAT, part_of(input_of(c, 1), 0, 0, 1), sizes, DO(SHAPE, sizes));
    return as_dtype(with_sizes(grid, shape), input_of(c, 0)->type.dtype);
}

Value *convert_grid_sample(const Conversion *c) {
    static const char *const modes[] = {"linear", "nearest", "cubic", "bilinear", "nearest", "bicubic"};
    Attr mode = STRING_ATTR("mode", modes[choice_of(c, "mode", modes + (c->node->opset < 20 ? 3 : 0), 3)]);
    return apply_to_inputs(c, ATTRS(mode, attr_of(c, "padding_mode", "padding_mode"),
                                    BOOL_ATTR("align_corners", flag_or(c, "align_corners", false))));
}

Value *convert_roi_align(const Conversion *c) {
    bool is_aligned = c->node->opset >= 16 &&
                      !choice_of(c, "coordinate_transformation_mode", WORDS("half_pixel", "output_half_pixel"));
    return apply_to_inputs(c,
                           ATTRS(LIST_ATTR("output_size", int_or(c, "output_height", 1), int_or(c, "output_width", 1)),
                                 attr_of(c, "spatial_scale", "spatial_scale"), attr_of(c, "mode", "mode"),
                                 attr_of(c, "sampling_ratio", "sampling_ratio"), BOOL_ATTR("aligned", is_aligned)));
}

// Each box comes after the index of its image.
Value *convert_roi_pool(const Conversion *c) {
    Value *boxes = part_of(input_of(c, 1), 1, 1, INT64_MAX);
    Value *images = as_dtype(flattened(part_of(input_of(c, 1), 1, 0, 1)), JIT_I64);
    return formula_apply(
        c->code, VALUES(input_of(c, 0), boxes, images),
        ATTRS(attr_of(c, "pooled_shape", "output_size"), attr_of(c, "spatial_scale", "spatial_scale")));
}

// Whether it pads or crops, an odd element goes to the end.
Value *convert_center_crop_pad(const Conversion *c) {
    Value *x = input_of(c, 0), *axes = tensor_attr(c, "axes");
    if (!axes) axes = indices_below(rank_of(x));
    Value *growth = minus(shaped_like(as_dtype(input_of(c, 1), JIT_I64), axes), DO(TAKE, DO(SHAPE, x), axes));
    Value *before = DO(TRUNC_DIVIDE, growth, integer(c, 2));
    return DO_WITH(PAD, x, LATE_ATTR("pads", DO(CONCAT, before, minus(growth, before))), LATE_ATTR("axes", axes));
}

// ---- Undoing a window

// The pads of both sides together, and those of each.
static Value *read_pads(const Conversion *c, Value *sizes, Value **pads) {
    *pads = list_or(c, "pads", DO(CONCAT, sizes, sizes), 0);
    return DO_WITH(SUM, DO_WITH(RESHAPE, *pads, LIST_ATTR("shape", 2, -1)), INT_ATTR("axis", 0));
}

Value *convert_max_unpool(const Conversion *c) {
    Value *x = input_of(c, 0), *shape = DO(SHAPE, x), *sizes = tail_of(shape, 2), *pads;
    Value *spread = times(shifted(sizes, -1), list_or(c, "strides", sizes, 1));
    spread = plus(spread, list_or(c, "kernel_shape", sizes, 1));
    spread = minus(spread, read_pads(c, sizes, &pads));
    shape = input_of(c, 2) ? input_of(c, 2) : DO(CONCAT, part_of(shape, 0, 0, 2), spread);
    Value *flat = zeros_of(x, product_of(shape)), *indices = flattened(shaped_like(input_of(c, 1), x));
    return with_sizes(DO(SCATTER_ELEMENTS, flat, indices, flattened(x)), shape);
}

// Adds each column's elements into the padded image, and crops that. All planes share a place, so they go last.
Value *convert_col2im(const Conversion *c) {
    Value *x = input_of(c, 0), *image = input_of(c, 1), *block = input_of(c, 2), *pads;
    Value *strides = list_or(c, "strides", image, 1), *dilations = list_or(c, "dilations", image, 1);
    Value *padded = plus(image, read_pads(c, image, &pads));
    Value *room = shifted(minus(padded, times(shifted(block, -1), dilations)), -1);
    Value *corners = times(coordinates_in(shifted(DO(FLOOR_DIVIDE, room, strides), 1)), strides);
    Value *places = plus(with_axis_at(times(coordinates_in(block), dilations), 1), corners);
    places = DO_WITH(SUM, times(places, strides_of(padded)), INT_ATTR("axis", -1));
    Value *shape = DO(SHAPE, x), *channels = DO(TRUNC_DIVIDE, part_of(shape, 0, 1, 2), product_of(block));
    Value *planes = DO(CONCAT, part_of(shape, 0, 0, 1), channels);
    places = with_axis_at(flattened(places), 1);
    Value *columns =
        DO(MATRIX_TRANSPOSE, with_sizes(x, DO(CONCAT, product_of(planes), part_of(DO(SHAPE, places), 0, 0, 1))));
    Value *zeros = zeros_of(x, DO(CONCAT, product_of(padded), product_of(planes)));
    Value *sums = DO(MATRIX_TRANSPOSE, formula_apply(OP_SCATTER_ND, VALUES(zeros, places, columns),
                                                     ATTRS(STRING_ATTR("reduction", "add"))));
    return DO_WITH(PAD, with_sizes(sums, DO(CONCAT, planes, padded)), LATE_ATTR("pads", DO(NEGATIVE, pads)),
                   LATE_ATTR("axes", shifted(indices_below(DO(SIZE, image)), 2)));
}
