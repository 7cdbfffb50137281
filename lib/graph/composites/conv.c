// Convolution: a contraction of the input's windows with the weight.
#include "lib/graph/composites/sliding.h"

#include <inttypes.h>

static bool has_bias(const Node *node) { return node->operand_count == 3; }

static jit_status make_convolved_output(Node *node, jit_dtype dtype) {
    const Type *x = input_type(node, 0), *weight = input_type(node, 1);
    const Attr *groups = node_attr(node, "groups");
    TRY(check_spatial_rank(node));
    if (x->rank >= 0 && weight->rank >= 0 && x->rank != weight->rank)
        return fail_on_shapes(node, "x and the weight differ in rank", x, weight);
    if (groups->kind == ATTR_INT && groups->i < 1)
        return fail_at(node, JIT_ERR_ARGUMENT, "groups must be at least 1, not %" PRId64, groups->i);
    if (groups->kind == ATTR_INT && x->rank >= 0 && size_at(x, 1) > 0 && size_at(x, 1) % groups->i)
        return fail_at(node, JIT_ERR_SHAPE, "the %" PRId64 " channels of %s do not divide into %" PRId64 " groups",
                       size_at(x, 1), show(x).text, groups->i);
    make_unknown_output(node, dtype, x->rank >= 0 ? x->rank : weight->rank);
    return JIT_OK;
}

jit_status begin_convolution(Node *node) {
    TRY(check_same_dtypes(node, 0, 3));
    return make_convolved_output(node, input_type(node, 0)->dtype);
}

jit_status check_bias(const Node *node, Dim *channels) {
    if (!has_bias(node)) return JIT_OK;
    const Type *bias = input_type(node, 2);
    if (bias->rank == 1 && unify_dim(channels, bias->dim[0])) return JIT_OK;
    return fail_on_shapes(node, "the bias must have one element for each output channel of the weight", bias,
                          input_type(node, 1));
}

// The weight is [outputs, channels in a group, taps...].
jit_status infer_convolution(Node *node, jit_dtype dtype) {
    TRY(make_convolved_output(node, dtype));
    if (shape_must_wait(node)) return JIT_OK;
    const Type *x = input_type(node, 0), *weight = input_type(node, 1);
    int64_t groups = int_attr(node, "groups"), outputs = size_at(weight, 0),
            channels = size_times(size_at(weight, 1), groups);
    if (!may_be_equal(dim_of(channels), x->dim[1]))
        return fail_at(node, JIT_ERR_SHAPE,
                       "x is %s, but the weight %s takes %" PRId64 " channels with groups=%" PRId64, show(x).text,
                       show(weight).text, channels, groups);
    if (outputs > 0 && outputs % groups)
        return fail_at(node, JIT_ERR_SHAPE,
                       "the %" PRId64 " output channels of the weight %s do not divide into %" PRId64 " groups",
                       outputs, show(weight).text, groups);
    Dim biased = dim_of(outputs);
    TRY(check_bias(node, &biased));
    Sliding sliding;
    TRY(slide_over_input(node, sizes_of(weight).at + 2, false, &sliding));
    set_slid_shape(node, &sliding, biased, &node->outputs->type);
    return JIT_OK;
}

jit_status infer_conv(Node *node) {
    TRY(check_same_dtypes(node, 0, 3));
    return infer_convolution(node, input_type(node, 0)->dtype);
}

// The products are [batch, positions..., taps..., groups, channels in a group, outputs in a group]. They are summed
// over the taps and then the channels, so that the last tap's axis can merge with that of the channels.
Value *filtered(Value *x, Value *weight, const Sliding *sliding, jit_dtype dtype) {
    if (!x || !weight) return NULL;
    int rank = sliding->rank, group_axis = 1 + 2 * rank;
    Type grouped = x->type, result = x->type;
    grouped.rank = group_axis + 3;
    grouped.dim[group_axis] = weight->type.dim[rank];
    grouped.dim[group_axis + 1] = weight->type.dim[rank + 1];
    grouped.dim[group_axis + 2] = dim_of(1);
    result.rank = rank + 2;
    result.dim[rank + 1] = dim_of(size_at(&weight->type, rank) * size_at(&weight->type, rank + 2));
    return with_shape(contracted_as(dtype, with_shape(x, &grouped), weight, tap_axes(sliding) | bit(group_axis + 1)),
                      &result);
}

Value *convolved(Value *x, Value *weight, const Sliding *sliding, const char *mode) {
    return x ? filtered(patches(x, sliding, mode, NULL), weight, sliding, x->type.dtype) : NULL;
}

const char *padding_mode_of(const Node *conv) {
    return attr_is(conv, "padding_mode", "zeros") ? "constant" : node_attr(conv, "padding_mode")->string;
}

Value *convolution_operand(const Node *node, int index) {
    return has_bias(node) ? widened(node_input(node, index)) : node_input(node, index);
}

Value *finish_convolution(const Node *node, Value *sums) {
    return channels_first(rounded_for(node, has_bias(node) ? plus(sums, convolution_operand(node, 2)) : sums));
}

Value *taps_first(Value *weight, int64_t groups) {
    weight = with_axis_split(weight, 0, groups);
    if (!weight) return NULL;
    int rank = weight->type.rank - 3;
    int64_t axes[JIT_MAX_RANK];
    for (int i = 0; i < rank; i++) axes[i] = 3 + i;
    axes[rank] = 0;
    axes[rank + 1] = 2;
    axes[rank + 2] = 1;
    return permuted(weight, axes);
}

DEFINITION(conv) {
    if (!type_elements(&node->outputs->type)) return zeros_for(node);
    Sliding sliding;
    slide_over_input(node, sizes_of(input_type(node, 1)).at + 2, false, &sliding);
    Value *x = channels_last(convolution_operand(node, 0));
    Value *weight = taps_first(convolution_operand(node, 1), int_attr(node, "groups"));
    return finish_convolution(node, convolved(x, weight, &sliding, padding_mode_of(node)));
}
