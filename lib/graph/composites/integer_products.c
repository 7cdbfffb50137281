// Products of 8-bit integers that have zero points, summed in i32.
//
// An operand less its zero point takes 9 bits, and CPUs multiply 8. So the operands are contracted as they are, and
//
//     sum((a - za) (b - zb)) = sum(a b) - za sum(b) - zb (sum(a) - depth za)
//
// which holds even where i32 wraps. With constant weights, sum(b) is computed once, and zb is mostly 0.
#include "lib/graph/composites/sliding.h"

static jit_status check_bytes(const Node *node) {
    for (int i = 0; i < 2; i++) {
        TRY(check_dtype(node, i, BYTES));
        TRY(check_dtype(node, 2 + i, 1 << input_type(node, i)->dtype));
    }
    return JIT_OK;
}

static Value *as_sum(Value *x) { return as_dtype(x, JIT_I32); }

// An i32 of rank 0 if it is one number, and NULL if it is known to be 0 throughout.
static Value *zero_point(const Node *node, int operand) {
    Value *zero = node_input(node, 2 + operand);
    if (is_all_zeros(zero)) return NULL;
    return as_sum(may_be_one_number(&zero->type) ? with_shape(zero, &(Type){0}) : zero);
}

// sum(x - zero) over the axes, which are kept.
static Value *centred_sum(Value *x, Value *zero, uint64_t axes) {
    Value *sum = reduced(OP_SUM, as_sum(x), axes, true);
    return sum && zero ? minus(sum, times(zero, size_like(zero, dim_over(&x->type, axes)))) : sum;
}

// ---- Matrices

// The axis of a or b that is summed.
static int depth_axis(const Type *type, int operand) {
    return operand && type->rank > 1 ? type->rank - 2 : type->rank - 1;
}

// A zero point is one number, a vector with one for each row of a or column of b, or shaped as its operand's sums.
static jit_status check_line_zero_point(const Node *node, int operand) {
    const Type *x = input_type(node, operand), *zero = input_type(node, 2 + operand);
    if (x->rank < 1 || zero->rank < 0) return JIT_OK;
    Type lines = *x;
    lines.dim[depth_axis(x, operand)] = dim_of(1);
    bool is_vector = zero->rank == 1 && x->rank > 1;
    Type wanted = is_vector ? SHAPE(x->dim[x->rank - 2 + operand]) : lines;
    if ((zero->rank <= 1 && may_be_one_number(zero)) || may_broadcast_to(zero, &wanted)) return JIT_OK;
    return fail_on_shapes(node,
                          operand ? "the zero point is not one number or one for each column of b"
                                  : "the zero point is not one number or one for each row of a",
                          zero, x);
}

jit_status infer_matmul_integer(Node *node) {
    TRY(check_bytes(node));
    TRY(infer_matrix_product(node, JIT_I32));
    TRY(check_line_zero_point(node, 0));
    return check_line_zero_point(node, 1);
}

DEFINITION(matmul_integer) {
    Value *a = node_input(node, 0), *b = node_input(node, 1), *za = zero_point(node, 0), *zb = zero_point(node, 1);
    if (za && za->type.rank == 1) za = with_new_axes(za, 1, 1);
    const Type *result = &node->outputs->type;
    Value *sums = matrix_product(a, b, result);
    if (!sums || (!za && !zb)) return sums;
    if (b->type.rank == 1) {
        sums = with_new_axes(sums, result->rank, 1);
        b = with_new_axes(b, 1, 1);
    }
    if (sums && a->type.rank == 1) sums = with_new_axes(sums, sums->type.rank - 1, 1);
    if (za && b) sums = minus(sums, times(za, centred_sum(b, NULL, bit(depth_axis(&b->type, 1)))));
    if (zb) sums = minus(sums, times(zb, centred_sum(a, za, bit(depth_axis(&a->type, 0)))));
    return with_shape(sums, result);
}

// ---- Convolutions

jit_status infer_conv_integer(Node *node) {
    TRY(check_bytes(node));
    TRY(infer_convolution(node, JIT_I32));
    const Type *weight = input_type(node, 1), *zx = input_type(node, 2), *zw = input_type(node, 3);
    if (zx->rank > 1 || !may_be_one_number(zx))
        return fail_at(node, JIT_ERR_SHAPE, "the zero point of x must be one number, not %s", show(zx).text);
    if (weight->rank < 1 || zw->rank < 0 || may_broadcast_to(zw, &SHAPE(weight->dim[0]))) return JIT_OK;
    return fail_on_shapes(node, "the zero point is not one number or one for each output channel of the weight", zw,
                          weight);
}

// sum(x - zx) over each patch, for each output channel of `sums`, or for all of them at once.
static Value *patch_sums(Value *x, Value *zx, const Sliding *sliding, int64_t groups, const Type *sums) {
    if (!x) return NULL;
    int group_axis = x->type.rank - 1, channels = sums->rank - 1;
    Value *total = centred_sum(with_axis_split(x, group_axis, groups), zx, tap_axes(sliding) | bit(group_axis + 1));
    Type shape = *sums;
    shape.dim[channels] = dim_of(groups);
    total = with_shape(total, &shape);
    if (groups == 1) return total;
    return DO_WITH(REPEAT, total, INT_ATTR("repeats", size_at(sums, channels) / groups), INT_ATTR("axis", channels));
}

// Instructions multiply up to 4 neighbours along the depth at once. With fewer channels than that, as in an image, the
// neighbours must run on over the last axis of the kernel. Returns how many taps that takes, or 0 if it does not apply.
static int64_t taps_in_groups(const Node *node, const SlidingAxis *last) {
    enum { GROUP = 4 };
    int64_t channels = size_at(input_type(node, 1), 1), taps = last->taps;
    if (!value_constant(node_input(node, 1)) || int_attr(node, "groups") > 1 || last->dilation > 1) return 0;
    while (taps * channels % GROUP) taps++;
    return channels < GROUP && 2 * taps < 3 * last->taps ? taps : 0;
}

// The weight, stored channels-last as x is, with zeros for the added taps. It is a new constant, since a product would
// take a `pad` for a formula that decodes its weights on every run.
static Value *with_taps(Value *weight, int64_t width) {
    const Tensor *given = value_constant(weight);
    int last = given->type.rank - 1;
    int64_t channels = size_at(&given->type, 1), taps = size_at(&given->type, last);
    int64_t rows = count_over(&given->type, axes_between(2, last));
    Type type = given->type;
    memmove(type.dim + 1, type.dim + 2, (size_t)(last - 1) * sizeof *type.dim);
    type.dim[last - 1] = dim_of(width);
    type.dim[last] = dim_of(channels);
    Tensor made = tensor_create(weight->producer->graph->arena, &type);
    for (int64_t i = 0, count = type_elements(&type); i < count; i++) {
        int64_t channel = i % channels, tap = i / channels % width, row = i / channels / width;
        int64_t source = ((row / rows * channels + channel) * rows + row % rows) * taps + tap;
        tensor_set(&made, i, tap < taps ? tensor_get(given, source) : (Scalar){0});
    }
    return channels_first(graph_constant(weight->producer->graph, &made));
}

static Value *byte_patches(const Node *node, const Sliding *sliding) {
    return patches(channels_last(node_input(node, 0)), sliding, "constant", node_input(node, 2));
}

static Value *raw_convolution(const Node *node, Sliding sliding) {
    SlidingAxis *last = &sliding.axis[sliding.rank - 1];
    Value *weight = node_input(node, 1);
    int64_t taps = taps_in_groups(node, last);
    if (taps) {
        weight = with_taps(weight, taps);
        last->after += taps - last->taps;
        last->taps = taps;
    }
    Value *x = byte_patches(node, &sliding);
    return filtered(x, taps_first(weight, int_attr(node, "groups")), &sliding, JIT_I32);
}

// The padding is the zero point, which stands for 0.
DEFINITION(conv_integer) {
    if (!type_elements(&node->outputs->type)) return zeros_for(node);
    Value *weight = node_input(node, 1), *zx = zero_point(node, 0), *zw = zero_point(node, 1);
    int64_t groups = int_attr(node, "groups");
    Sliding sliding;
    slide_over_input(node, sizes_of(&weight->type).at + 2, false, &sliding);
    Value *sums = raw_convolution(node, sliding);
    if (zx) sums = minus(sums, times(zx, reduced(OP_SUM, as_sum(weight), axes_between(1, weight->type.rank), false)));
    if (zw && sums)
        sums = minus(sums, times(zw, patch_sums(byte_patches(node, &sliding), zx, &sliding, groups, &sums->type)));
    return channels_first(sums);
}
