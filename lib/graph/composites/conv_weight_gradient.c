// The gradient of a convolution's weight: the same windows, contracted over the batch and the positions.
#include "lib/graph/composites/sliding.h"

jit_status slide_under_gradient(const Node *node, Sliding *sliding) {
    const Type *g = input_type(node, 1);
    int64_t taps[MAX_SPATIAL];
    for (int i = 0; i < spatial_rank(node); i++) taps[i] = per_axis(node, "kernel_shape", i, 1);
    TRY(slide_over_input(node, taps, false, sliding));
    for (int i = 0; i < sliding->rank; i++) {
        if (sliding->axis[i].count >= 0 && sliding->axis[i].count < size_at(g, 2 + i))
            return fail_on_shapes(node, "g has more positions than x gives", input_type(node, 0), g);
        sliding->axis[i].count = size_at(g, 2 + i);
    }
    return JIT_OK;
}

jit_status infer_conv_weight_gradient(Node *node) {
    TRY(begin_convolution(node));
    if (shape_must_wait(node)) return JIT_OK;
    const Type *x = input_type(node, 0), *g = input_type(node, 1);
    int64_t groups = int_attr(node, "groups");
    if (!may_be_equal(x->dim[0], g->dim[0]) || !may_divide(g->dim[1], groups))
        return fail_on_shapes(node, "g must have the batch of x, and channels that divide into the groups", x, g);
    TRY(check_per_axis(node, "kernel_shape", 1));
    Sliding sliding;
    TRY(slide_under_gradient(node, &sliding));
    Type *weight = &node->outputs->type;
    weight->dim[0] = g->dim[1];
    if (dim_is_known(x->dim[1])) weight->dim[1] = dim_div(x->dim[1], groups);
    for (int i = 0; i < sliding.rank; i++) weight->dim[2 + i] = dim_of(sliding.axis[i].taps);
    return JIT_OK;
}

// The products have the axes of those of `filtered`.
DEFINITION(conv_weight_gradient) {
    if (type_is_empty(input_type(node, 0)) || type_is_empty(input_type(node, 1))) return zeros_for(node);
    Sliding sliding;
    slide_under_gradient(node, &sliding);
    int rank = sliding.rank;
    int64_t groups = int_attr(node, "groups"), axes[JIT_MAX_RANK] = {rank, rank + 2, rank + 1};
    Value *windows = patches(channels_last(node_input(node, 0)), &sliding, "constant", NULL);
    windows = with_new_axes(with_axis_split(windows, 1 + 2 * rank, groups), 3 + 2 * rank, 1);
    Value *g = with_new_axes(with_axis_split(channels_last(node_input(node, 1)), 1 + rank, groups), 2 + rank, 1);
    Value *sums = contracted(windows, with_new_axes(g, 1 + rank, rank), axes_between(0, 1 + rank));
    for (int i = 0; i < rank; i++) axes[3 + i] = i;
    return with_shape(permuted(sums, axes), &node->outputs->type);
}
