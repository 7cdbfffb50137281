// The normalization layers. Each takes one reciprocal root per row, and its weights may be of any float dtype.
#include "lib/graph/composites/formula.h"

#include <inttypes.h>

enum { CHANNELS = 1 }; // the axis

static jit_status infer_norm(Node *node) {
    make_output(node, input_type(node, 0));
    for (int i = 0; i < node->operand_count; i++) TRY(check_dtype(node, i, FLOATS));
    return JIT_OK;
}

jit_status infer_layer_norm(Node *node) {
    const Type *x = input_type(node, 0);
    for (int i = 1; i < node->operand_count; i++)
        if (!may_broadcast_to(input_type(node, i), x))
            return fail_on_shapes(node, "a weight or bias does not broadcast to x", input_type(node, i), x);
    TRY(check_axes(node, "axis", x->rank));
    return infer_norm(node);
}

static bool may_be_vector(const Type *type, Dim size) {
    return type->rank < 0 || (type->rank == 1 && may_be_equal(size, type->dim[0]));
}

// `other` is a second length that the per-channel operands may have, or 0.
static jit_status check_channels(const Node *node, int64_t other) {
    const Type *x = input_type(node, 0);
    if (x->rank < 0) return JIT_OK;
    if (x->rank <= CHANNELS) return fail_at(node, JIT_ERR_SHAPE, "%s has no axis of channels", show(x).text);
    for (int i = 1; i < node->operand_count; i++)
        if (!may_be_vector(input_type(node, i), x->dim[CHANNELS]) &&
            !(other && may_be_vector(input_type(node, i), dim_of(other))))
            return fail_on_shapes(node, "an operand is not one number per channel of x", input_type(node, i), x);
    return JIT_OK;
}

jit_status infer_channel_norm(Node *node) {
    TRY(check_channels(node, 0));
    return infer_norm(node);
}

jit_status infer_group_norm(Node *node) {
    TRY(infer_norm(node));
    if (shape_must_wait(node)) return JIT_OK;
    const Type *x = input_type(node, 0);
    int64_t groups = int_attr(node, "num_groups");
    TRY(check_channels(node, groups));
    if (groups > 0 && may_divide(x->dim[CHANNELS], groups)) return JIT_OK;
    return fail_at(node, JIT_ERR_SHAPE, "the channels of %s do not form %" PRId64 " groups", show(x).text, groups);
}

static Value *inverse_root(const Node *node, Value *square) {
    return DO(RSQRT, shifted(square, real_attr(node, "eps")));
}

static Value *unit_rms(const Node *node, Value *x, uint64_t axes) {
    return times(x, inverse_root(node, averaged(times(x, x), axes, true)));
}

// The variance is taken after centring, so it survives a large mean.
static Value *standardized(const Node *node, Value *x, uint64_t axes) {
    return unit_rms(node, minus(x, averaged(x, axes, true)), axes);
}

// An operand in the working dtype, with `trailing` new axes.
static Value *weight(const Node *node, int operand, int trailing) {
    jit_dtype working = input_type(node, 0)->dtype == JIT_F64 ? JIT_F64 : JIT_F32;
    return with_new_axes(as_dtype(node_input(node, operand), working), input_type(node, operand)->rank, trailing);
}

static Value *affine(const Node *node, Value *x, int trailing) {
    if (node->operand_count > 1) x = times(x, weight(node, 1, trailing));
    return node->operand_count > 2 ? plus(x, weight(node, 2, trailing)) : x;
}

static uint64_t from_axis(const Node *node) { return axes_between(node_axis(node), input_type(node, 0)->rank); }
static int spatial_rank(const Node *node) { return input_type(node, 0)->rank - CHANNELS - 1; }

DEFINITION(layer_norm) { return affine(node, standardized(node, wide_operand(node), from_axis(node)), 0); }
DEFINITION(rms_norm) { return affine(node, unit_rms(node, wide_operand(node), from_axis(node)), 0); }

DEFINITION(instance_norm) {
    uint64_t spatial = axes_between(CHANNELS + 1, input_type(node, 0)->rank);
    return affine(node, standardized(node, wide_operand(node), spatial), spatial_rank(node));
}

// Works on [batch, group, channel, position].
DEFINITION(group_norm) {
    const Type *type = input_type(node, 0);
    Dim groups = dim_of(int_attr(node, "num_groups")), area = dim_over(type, axes_between(CHANNELS + 1, type->rank));
    Value *x = with_shape(wide_operand(node), &SHAPE(type->dim[0], groups, dim_div(type->dim[CHANNELS], groups), area));
    x = standardized(node, x, axes_between(2, 4));
    for (int i = 1; i < node->operand_count; i++) {
        Value *grouped =
            with_shape(weight(node, i, 0), &SHAPE(groups, dim_div(input_type(node, i)->dim[0], groups), dim_of(1)));
        x = i == 1 ? times(x, grouped) : plus(x, grouped);
    }
    return with_shape(x, type);
}

// The mean is not folded into the bias: x gain - mean gain would cancel.
DEFINITION(batch_norm) {
    enum { MEAN = 1, VARIANCE, WEIGHT, BIAS };
    int trailing = spatial_rank(node);
    Value *gain = inverse_root(node, weight(node, VARIANCE, trailing));
    if (node->operand_count > WEIGHT) gain = times(gain, weight(node, WEIGHT, trailing));
    Value *x = wide_operand(node);
    x = times(minus(x, weight(node, MEAN, trailing)), gain);
    return node->operand_count > BIAS ? plus(x, weight(node, BIAS, trailing)) : x;
}
