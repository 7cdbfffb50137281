// Pools, and local response normalization: reductions over windows.
#include "lib/graph/composites/sliding.h"

#include <inttypes.h>

static jit_status slide_pool(const Node *node, Sliding *sliding) {
    int64_t taps[MAX_SPATIAL];
    for (int i = 0; i < spatial_rank(node); i++) taps[i] = per_axis(node, "kernel_shape", i, 1);
    return slide_over_input(node, taps, int_attr(node, "ceil_mode") && attr_is(node, "auto_pad", "none"), sliding);
}

static jit_status infer_pooled(const Node *node, Type *output) {
    const Type *x = input_type(node, 0);
    *output = unknown_type(x->dtype, x->rank);
    TRY(check_same_dtypes(node, 0, 1));
    TRY(check_spatial_rank(node));
    if (shape_must_wait(node)) return JIT_OK;
    TRY(check_per_axis(node, "kernel_shape", 1));
    Sliding sliding;
    TRY(slide_pool(node, &sliding));
    set_slid_shape(node, &sliding, x->dim[1], output);
    return JIT_OK;
}

jit_status infer_pool(Node *node) { return infer_pooled(node, &node_make_outputs(node, 1)->type); }

// ---- The maximum

jit_status infer_max_pool(Node *node) {
    Value *outputs = node_make_outputs(node, attr_is(node, "indices", "none") ? 1 : 2);
    TRY(infer_pooled(node, &outputs->type));
    if (node->output_count == 1) return JIT_OK;
    outputs[1].type = outputs->type;
    outputs[1].type.dtype = JIT_I64;
    return JIT_OK;
}

// From an element's row-major offset in its image to its column-major one.
static Value *in_column_major(const Node *node, Value *offset) {
    const Type *x = input_type(node, 0);
    Value *result = graph_integer(node->graph, 0);
    for (int axis = x->rank - 1; axis >= 2; axis--) {
        Value *size = graph_integer(node->graph, size_at(x, axis));
        Value *index = DO(REMAINDER, offset, size);
        result = plus(times(result, size), index);
        offset = DO(FLOOR_DIVIDE, offset, size);
    }
    return result;
}

// Where in the flattened x each window has its first maximum or NaN; -1 for a window that holds only padding.
static Value *maximum_indices(const Node *node, const Sliding *sliding, Value *windows, Value *maxima) {
    const Type *x = input_type(node, 0);
    int rank = sliding->rank;
    int64_t area = count_over(x, axes_between(2, x->rank));
    Value *none = graph_integer(node->graph, area),
          *offsets = reshaped(positions(node->graph, 1, 0, area), sizes_of(x).at + 2, rank);
    offsets = patches(with_new_axes(with_new_axes(offsets, rank, 1), 0, 1), sliding, "constant", none);
    Value *found = DO(EQUAL, windows, with_new_axes(maxima, 1 + rank, rank));
    if (dtype_in(x->dtype, FLOATS)) found = DO(LOGICAL_OR, found, DO(ISNAN, windows));
    Value *first = reduced(OP_MIN, DO(WHERE, found, offsets, none), tap_axes(sliding), false);
    Value *offset = attr_is(node, "indices", "column_major") ? in_column_major(node, first) : first;
    Value *images = reshaped(positions(node->graph, 1, 0, size_at(x, 0) * size_at(x, 1)), sizes_of(x).at, 2);
    Value *index = plus(times(with_new_axes(images, 1, rank), none), offset);
    Value *is_padding = DO(EQUAL, first, none);
    return DO(WHERE, is_padding, graph_integer(node->graph, -1), index);
}

void expand_max_pool(const Node *node, Value **results) {
    if (!type_elements(&node->outputs->type)) {
        results[0] = zeros_for(node);
        if (node->output_count > 1) results[1] = as_dtype(results[0], JIT_I64);
        return;
    }
    Sliding sliding;
    slide_pool(node, &sliding);
    jit_dtype dtype = node->outputs->type.dtype;
    Value *lowest = graph_scalar(node->graph, dtype, reduction_identity(OP_MAX, dtype));
    Value *windows = patches(channels_last(node_input(node, 0)), &sliding, "constant", lowest);
    Value *maxima = reduced(OP_MAX, windows, tap_axes(&sliding), false);
    results[0] = channels_first(maxima);
    if (node->output_count > 1) results[1] = channels_first(maximum_indices(node, &sliding, windows, maxima));
}

// ---- Means and norms

// How many taps count at each position along one axis, as [positions, 1...]. The overhang never does.
static Value *counted_taps(const Node *node, Value *like, int index, SlidingAxis axis) {
    int64_t size = size_at(input_type(node, 0), 2 + index);
    if (int_attr(node, "count_include_pad")) {
        size += axis.before + axis.after;
        axis.before = axis.after = 0;
    }
    if (!axis.before && (axis.count - 1) * axis.stride + span_of(&axis) <= size)
        return number_like(like, (double)axis.taps);
    Sliding line = {1, {axis}};
    Value *ones = broadcast(number_like(like, 1), &FIXED_TYPE(0, 1, size, 1));
    Value *counts = reduced(OP_SUM, patches(ones, &line, "constant", NULL), tap_axes(&line), false);
    return with_new_axes(reshaped(counts, &axis.count, 1), 1, spatial_rank(node) - index);
}

DEFINITION(average_pool) {
    if (!type_elements(&node->outputs->type)) return zeros_for(node);
    Sliding sliding;
    slide_pool(node, &sliding);
    Value *windows = patches(channels_last(wide_operand(node)), &sliding, "constant", NULL);
    Value *sums = reduced(OP_SUM, windows, tap_axes(&sliding), false);
    Value *counts = counted_taps(node, sums, 0, sliding.axis[0]);
    for (int i = 1; i < sliding.rank; i++) counts = times(counts, counted_taps(node, sums, i, sliding.axis[i]));
    return channels_first(rounded_for(node, over(sums, counts)));
}

jit_status infer_lp_pool(Node *node) {
    const Attr *order = node_attr(node, "ord");
    if (order->kind == ATTR_LATE || order->f > 0) return infer_pool(node);
    return fail_at(node, JIT_ERR_ARGUMENT, "ord must be above 0, not %g", order->f);
}

DEFINITION(lp_pool) {
    if (!type_elements(&node->outputs->type)) return zeros_for(node);
    Sliding sliding;
    slide_pool(node, &sliding);
    Value *windows = patches(channels_last(node_input(node, 0)), &sliding, "constant", NULL);
    int64_t axes[MAX_SPATIAL];
    for (int i = 0; i < sliding.rank; i++) axes[i] = 1 + sliding.rank + i;
    return channels_first(
        DO_WITH(VECTOR_NORM, windows, INTS_ATTR("axis", axes, sliding.rank), *node_attr(node, "ord")));
}

// ---- Across channels

jit_status infer_local_response_norm(Node *node) {
    const Attr *size = node_attr(node, "size");
    TRY(check_matrices(node, 0));
    if (size->kind == ATTR_LATE || size->i > 0) return infer_elementwise(node);
    return fail_at(node, JIT_ERR_ARGUMENT, "size must be at least 1, not %" PRId64, size->i);
}

DEFINITION(local_response_norm) {
    if (!type_elements(&node->outputs->type)) return zeros_for(node);
    int64_t size = int_attr(node, "size"), others = size_at(input_type(node, 0), 1) - 1;
    int64_t pads[] = {min64((size - 1) / 2, others), min64(size / 2, others)};
    Value *x = channels_last(wide_operand(node));
    Value *squares = DO_WITH(PAD, times(x, x), INTS_ATTR("pads", pads, 2), INT_ATTR("axes", -1));
    Value *windows = DO_WITH(WINDOW, squares, INT_ATTR("sizes", pads[0] + 1 + pads[1]));
    Value *sums = reduced(OP_SUM, windows, bit(input_type(node, 0)->rank), false);
    Value *base = shifted(scaled(sums, real_attr(node, "alpha") / (double)size), real_attr(node, "bias"));
    return channels_first(rounded_for(node, over(x, DO(POW, base, number_like(x, real_attr(node, "beta"))))));
}
