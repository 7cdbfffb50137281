// The sizes and scales of a resize.
#include "lib/graph/composites/resize.h"

#include <inttypes.h>
#include <math.h>

static int listed_count(const Node *node) {
    return node_attr(node, "axes")->kind ? node_attr(node, "axes")->count : input_type(node, 0)->rank;
}

static int listed_axis(const Node *node, int index) {
    const Attr *axes = node_attr(node, "axes");
    return axes->kind ? wrap_axis(axes->ints[index], input_type(node, 0)->rank) : index;
}

static jit_status check_length(const Node *node, const Attr *list, int per_axis) {
    if (list->count == per_axis * listed_count(node)) return JIT_OK;
    return fail_at(node, JIT_ERR_ARGUMENT, "%s has %d entries, but %d axes of %s are resized", list->name, list->count,
                   listed_count(node), show(input_type(node, 0)).text);
}

// Too large a size becomes one that the node is refused for.
static int64_t whole_part(double size) { return (int64_t)fmin(size, 2 * (double)MAX_ELEMENTS); }

// Scales come as f32, in which 0.7 is a little less. A product that is rounded to f32 still takes 10 to 7.
static int64_t scaled_size(int64_t size, double scale) {
    if (size < 0 || scale == 1) return scale == 1 ? size : JIT_DYNAMIC;
    double product = (double)size * scale;
    return whole_part(product < 0x1p24 ? (float)product : product);
}

static jit_status read_scales(const Node *node, const Attr *scales, ResizedAxis *axes) {
    TRY(check_length(node, scales, 1));
    for (int i = 0; i < scales->count; i++) {
        ResizedAxis *axis = &axes[listed_axis(node, i)];
        axis->scale = scales->floats[i];
        if (!(axis->scale > 0) || isinf(axis->scale))
            return fail_at(node, JIT_ERR_ARGUMENT, "scales must be finite and above 0, not %g", axis->scale);
        axis->to = scaled_size(axis->from, axis->scale);
    }
    return JIT_OK;
}

static void keep_aspect_ratio(const Node *node, ResizedAxis *axes) {
    bool shrinks = attr_is(node, "keep_aspect_ratio", "not_larger"), is_known = true;
    double scale = shrinks ? INFINITY : 0;
    for (int i = 0; i < listed_count(node); i++) {
        const ResizedAxis *axis = &axes[listed_axis(node, i)];
        is_known &= axis->from >= 0;
        scale = shrinks ? fmin(scale, axis->scale) : fmax(scale, axis->scale);
    }
    for (int i = 0; i < listed_count(node); i++) {
        ResizedAxis *axis = &axes[listed_axis(node, i)];
        axis->scale = scale;
        axis->to = is_known ? whole_part(scale * (double)axis->from + 0.5) : JIT_DYNAMIC;
    }
}

static jit_status read_sizes(const Node *node, const Attr *sizes, ResizedAxis *axes) {
    TRY(check_length(node, sizes, 1));
    for (int i = 0; i < sizes->count; i++) {
        ResizedAxis *axis = &axes[listed_axis(node, i)];
        axis->to = sizes->ints[i];
        if (axis->to < 0 || (axis->to && !axis->from))
            return fail_at(node, JIT_ERR_SHAPE, "axis %d of %s cannot be resized to %" PRId64, listed_axis(node, i),
                           show(input_type(node, 0)).text, axis->to);
        if (axis->from > 0) axis->scale = (double)axis->to / (double)axis->from;
    }
    if (!attr_is(node, "keep_aspect_ratio", "stretch")) keep_aspect_ratio(node, axes);
    return JIT_OK;
}

static jit_status read_region(const Node *node, const Attr *roi, ResizedAxis *axes) {
    if (!maps_by(node, "tf_crop_and_resize"))
        return roi->count ? fail_at(node, JIT_ERR_ARGUMENT, "roi is only for tf_crop_and_resize") : JIT_OK;
    TRY(check_length(node, roi, 2));
    for (int i = 0, count = roi->count / 2; i < count; i++) {
        ResizedAxis *axis = &axes[listed_axis(node, i)];
        axis->start = roi->floats[i];
        axis->end = roi->floats[count + i];
        if (!isfinite(axis->end - axis->start)) return fail_at(node, JIT_ERR_ARGUMENT, "roi must be finite");
    }
    return JIT_OK;
}

jit_status read_resized_axes(const Node *node, ResizedAxis *axes) {
    const Type *x = input_type(node, 0);
    const Attr *sizes = node_attr(node, "sizes"), *scales = node_attr(node, "scales");
    for (int i = 0; i < x->rank; i++) axes[i] = (ResizedAxis){size_at(x, i), size_at(x, i), .scale = 1, .end = 1};
    if (!sizes->count == !scales->count) return fail_at(node, JIT_ERR_ARGUMENT, "needs either sizes or scales");
    TRY(read_region(node, node_attr(node, "roi"), axes));
    return sizes->count ? read_sizes(node, sizes, axes) : read_scales(node, scales, axes);
}

jit_status infer_resize(Node *node) {
    const Type *x = input_type(node, 0);
    TRY(check_dtype(node, 0, attr_is(node, "mode", "nearest") ? ALL_DTYPES : NUMBERS));
    TRY(check_axes(node, "axes", x->rank));
    Type *output = make_unknown_output(node, x->dtype, x->rank);
    if (x->rank < 0 || node_attr(node, "axes")->kind == ATTR_LATE) return JIT_OK;
    *output = *x;
    for (int i = 0; i < listed_count(node); i++) output->dim[listed_axis(node, i)] = dim_of(JIT_DYNAMIC);
    if (has_late_attr(node)) return JIT_OK;
    ResizedAxis axes[JIT_MAX_RANK] = {0};
    TRY(read_resized_axes(node, axes));
    for (int i = 0; i < x->rank; i++) output->dim[i] = dim_of(axes[i].to);
    return JIT_OK;
}
