// Inference for the primitives that only move elements: views, iota, concat, gather and scatter.
#include "lib/graph/infer/infer.h"

#include <inttypes.h>

// Gives the -1 among the output's dims the size that is left.
static jit_status fit_elements(Node *node, const Type *x, Type *output, int open_axis) {
    if (!type_is_static(x) || type_is_too_large(output)) return JIT_OK; // node_finish refuses the latter
    Dim have = type_count(x);
    Dim given = dim_over(output, axes_between(0, output->rank) & ~(open_axis < 0 ? 0 : bit(open_axis)));
    if (open_axis < 0 ? !dim_equal(have, given) : dim_equal(given, 0) || !dim_equal(dim_mod(have, given), 0))
        return fail_at(node, JIT_ERR_SHAPE, "the %" PRId64 " elements of %s do not fit %s", have.hint, show(x).text,
                       show(output).text);
    if (open_axis >= 0) output->dim[open_axis] = dim_div(have, given);
    return JIT_OK;
}

jit_status infer_reshape(Node *node) {
    const Type *x = input_type(node, 0);
    TRY(make_output_of_shape(node, x->dtype, -1));
    Type *output = &node->outputs->type;
    if (has_late_attr(node)) return JIT_OK;
    int open_axis = -1;
    for (int axis = 0; axis < output->rank; axis++) {
        if (dim_less(output->dim[axis], 0)) {
            if (open_axis >= 0) return fail_at(node, JIT_ERR_SHAPE, "only one size may be -1");
            open_axis = axis;
            output->dim[axis] = dim_of(JIT_DYNAMIC);
        } else if (node_attr(node, "copy_zeros")->i && dim_equal(output->dim[axis], 0)) {
            if (x->rank >= 0 && axis >= x->rank)
                return fail_at(node, JIT_ERR_SHAPE, "%s has no axis %d to copy", show(x).text, axis);
            output->dim[axis] = x->rank < 0 ? dim_of(JIT_DYNAMIC) : x->dim[axis];
        }
    }
    return fit_elements(node, x, output, open_axis);
}

jit_status infer_permute_dims(Node *node) {
    const Type *x = input_type(node, 0);
    const Attr *given = node_attr(node, "axes");
    int rank = given->kind == ATTR_INTS ? given->count : x->rank, axes[JIT_MAX_RANK];
    TRY(check_rank_limit(node, rank));
    if (x->rank >= 0 && rank != x->rank)
        return fail_at(node, JIT_ERR_SHAPE, "%d axes are given for %s", rank, show(x).text);
    TRY(check_axes(node, "axes", rank));
    Type *output = make_unknown_output(node, x->dtype, rank);
    if (shape_must_wait(node)) return JIT_OK;
    permutation(node, axes);
    for (int axis = 0; axis < rank; axis++) output->dim[axis] = x->dim[axes[axis]];
    return JIT_OK;
}

jit_status infer_slice(Node *node) {
    const Type *x = input_type(node, 0);
    const Attr *axes = node_attr(node, "axes"), *steps = node_attr(node, "steps");
    TRY(check_axes(node, "axes", x->rank));
    Type *output = make_unknown_output(node, x->dtype, x->rank);
    if (shape_must_wait(node)) return JIT_OK;
    int count = node_attr(node, "starts")->count;
    for (const Attr *attr = node->attrs; attr < node->attrs + node->op->attr_count; attr++)
        if (attr->kind && attr->count != count)
            return fail_at(node, JIT_ERR_ARGUMENT, "there are %d starts but %d %s", count, attr->count, attr->name);
    if (!axes->kind && count > x->rank)
        return fail_at(node, JIT_ERR_SHAPE, "%d axes are sliced, but %s has %d", count, show(x).text, x->rank);
    *output = *x;
    for (int i = 0; i < count; i++) {
        if (steps->kind && !steps->ints[i]) return fail_at(node, JIT_ERR_ARGUMENT, "a step cannot be 0");
        SliceRange range = slice_range(node, i);
        output->dim[range.axis] = range.count;
    }
    return JIT_OK;
}

jit_status infer_broadcast_to(Node *node) {
    const Type *x = input_type(node, 0);
    TRY(make_output_of_shape(node, x->dtype, 0));
    if (may_broadcast_to(x, &node->outputs->type)) return JIT_OK;
    return fail_on_shapes(node, "the first shape does not broadcast to the second", x, &node->outputs->type);
}

static jit_status count_positions(const Node *node, WindowAxis window, Dim *dim) {
    if (window.size < 1 || window.stride < 1 || window.dilation < 1)
        return fail_at(node, JIT_ERR_ARGUMENT, "sizes, strides and dilations must be at least 1");
    int64_t reach = size_times(window.size - 1, window.dilation);
    if (dim_is_known(*dim) && !dim_less(reach, *dim))
        return fail_at(node, JIT_ERR_SHAPE,
                       "a window of %" PRId64 " with a dilation of %" PRId64 " is larger than axis %d of %s",
                       window.size, window.dilation, window.axis, show(input_type(node, 0)).text);
    *dim = dim_is_known(*dim) ? dim_add(dim_div(dim_sub(*dim, reach + 1), window.stride), 1) : dim_of(JIT_DYNAMIC);
    return JIT_OK;
}

jit_status infer_window(Node *node) {
    const Type *x = input_type(node, 0);
    TRY(check_axes(node, "axes", x->rank));
    Type *output = make_unknown_output(node, x->dtype, JIT_DYNAMIC);
    if (shape_must_wait(node)) return JIT_OK;
    int count = node_attr(node, "sizes")->count;
    for (const Attr *attr = node->attrs; attr < node->attrs + node->op->attr_count; attr++)
        if (attr->kind && attr->count != count)
            return fail_at(node, JIT_ERR_ARGUMENT, "there are %d sizes but %d %s", count, attr->count, attr->name);
    if (count > x->rank) return fail_at(node, JIT_ERR_SHAPE, "%d sizes are given for %s", count, show(x).text);
    TRY(check_rank_limit(node, x->rank + count));
    *output = *x;
    for (int i = 0; i < count; i++) {
        WindowAxis window = window_axis(node, i);
        TRY(count_positions(node, window, &output->dim[window.axis]));
        output->dim[output->rank++] = dim_of(window.size);
    }
    return JIT_OK;
}

jit_status infer_iota(Node *node) {
    TRY(make_output_of_shape(node, JIT_I64, 0));
    return check_axes(node, "axis", node->outputs->type.rank);
}

jit_status infer_concat(Node *node) {
    const Type *first = input_type(node, 0);
    TRY(check_same_dtypes(node, 0, node->operand_count));
    TRY(check_axes(node, "axis", first->rank));
    Type *output = make_unknown_output(node, first->dtype, first->rank);
    if (shape_must_wait(node)) return JIT_OK;
    *output = *first;
    int joined = node_axis(node);
    for (int i = 1; i < node->operand_count && !dim_less(MAX_ELEMENTS, output->dim[joined]); i++) {
        const Type *next = input_type(node, i);
        if (next->rank != first->rank) return fail_on_shapes(node, "ranks differ", first, next);
        for (int axis = 0; axis < first->rank; axis++)
            if (axis != joined && !unify_dim(&output->dim[axis], next->dim[axis]))
                return fail_on_shapes(node, "sizes differ off the joined axis", first, next);
        bool known = dim_is_known(output->dim[joined]) && dim_is_known(next->dim[joined]);
        output->dim[joined] = known ? dim_add(output->dim[joined], next->dim[joined]) : dim_of(JIT_DYNAMIC);
    }
    return JIT_OK;
}

jit_status infer_gather(Node *node) {
    const Type *x = input_type(node, 0);
    int index_count = node->operand_count - 1, axes[JIT_MAX_RANK];
    for (int i = 1; i <= index_count; i++) TRY(check_dtype(node, i, INTEGERS));
    TRY(check_axes(node, "axes", x->rank));
    Type *output = make_unknown_output(node, x->dtype, x->rank);
    if (shape_must_wait(node)) return JIT_OK;
    if (!index_count || node_attr(node, "axes")->count != index_count)
        return fail_at(node, JIT_ERR_ARGUMENT, "needs one or more axes, and one index operand for each");
    *output = *x;
    gathered_axes(node, axes);
    for (int i = 0; i < index_count; i++) output->dim[axes[i]] = dim_of(1);
    for (int i = 1; i <= index_count; i++) {
        const Type *index = input_type(node, i);
        if (index->rank != x->rank) return fail_on_shapes(node, "ranks differ", x, index);
        if (!broadcast_shape(output, index)) return fail_on_shapes(node, "shapes do not broadcast", x, index);
    }
    return JIT_OK;
}

// updates is shaped as indices without its last axis, then as the axes of x that an index leaves open.
jit_status infer_scatter_nd(Node *node) {
    const Type *x = input_type(node, 0), *indices = input_type(node, 1), *updates = input_type(node, 2);
    const Op *combiner = scatter_combiner(node);
    TRY(check_dtype(node, 0, combiner ? combiner->dtypes : ALL_DTYPES));
    TRY(check_dtype(node, 1, INTEGERS));
    TRY(check_dtype(node, 2, 1 << x->dtype));
    make_output(node, x);
    if (shape_must_wait(node)) return JIT_OK;
    int outer = indices->rank - 1;
    if (outer < 0 || size_at(indices, outer) > x->rank)
        return fail_on_shapes(node, "the indices' last axis must be at most the rank", x, indices);
    if (size_at(indices, outer) < 0) return JIT_OK;
    int depth = (int)size_at(indices, outer);
    bool fits = updates->rank == outer + x->rank - depth;
    for (int axis = 0; fits && axis < updates->rank; axis++)
        fits = may_be_equal(updates->dim[axis], axis < outer ? indices->dim[axis] : x->dim[axis - outer + depth]);
    if (fits) return JIT_OK;
    return fail_at(node, JIT_ERR_SHAPE, "updates of %s do not fit indices of %s into %s", show(updates).text,
                   show(indices).text, show(x).text);
}
