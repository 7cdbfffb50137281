// The rules of convolutions. Through their definitions, the input's gradient would be stored once for each tap and then
// added up. Here it is one more convolution.
#include "lib/graph/composites/sliding.h"
#include "lib/graph/gradients/rules.h"

enum { IMAGE, WEIGHT, BIAS };

static Value *bias_share(Value *g) { return reduced(OP_SUM, g, axes_between(0, g->type.rank) & ~bit(1), false); }

// For the convolution of x that has the seed g.
static Value *weight_share(const Node *node, Value *x, Value *g, const Sliding *sliding) {
    int rank = sliding->rank;
    int64_t pads[2 * MAX_SPATIAL], taps[MAX_SPATIAL];
    for (int i = 0; i < rank; i++) {
        pads[i] = sliding->axis[i].before;
        pads[rank + i] = sliding->axis[i].after;
        taps[i] = sliding->axis[i].taps;
    }
    return formula_apply(OP_CONV_WEIGHT_GRADIENT, VALUES(x, g),
                         ATTRS(*node_attr(node, "groups"), *node_attr(node, "dilations"), *node_attr(node, "strides"),
                               INTS_ATTR("pads", pads, 2 * rank), INTS_ATTR("kernel_shape", taps, rank)));
}

static Value *image_share(const Node *node, Value *g, const Sliding *sliding) {
    int rank = sliding->rank;
    int64_t pads[2 * MAX_SPATIAL], unread[MAX_SPATIAL];
    for (int i = 0; i < rank; i++) {
        const SlidingAxis *axis = &sliding->axis[i];
        pads[i] = axis->before;
        pads[rank + i] = axis->after;
        int64_t padded = axis->before + size_at(input_type(node, IMAGE), 2 + i) + axis->after;
        unread[i] = padded - (axis->count - 1) * axis->stride - span_of(axis);
    }
    return formula_apply(OP_CONV_TRANSPOSE, VALUES(g, node_input(node, WEIGHT)),
                         ATTRS(*node_attr(node, "groups"), *node_attr(node, "dilations"), *node_attr(node, "strides"),
                               INTS_ATTR("pads", pads, 2 * rank), INTS_ATTR("output_padding", unread, rank)));
}

static bool has_empty_operand(const Node *node) {
    return type_is_empty(input_type(node, IMAGE)) || type_is_empty(input_type(node, WEIGHT));
}

Value *gradient_conv(Pullback *p) {
    const Node *node = p->node;
    p->declines = !attr_is(node, "padding_mode", "zeros") || has_empty_operand(node);
    if (p->declines) return NULL;
    if (p->operand == BIAS) return bias_share(*p->seeds);
    Sliding sliding;
    slide_over_input(node, sizes_of(input_type(node, WEIGHT)).at + 2, false, &sliding);
    if (p->operand == IMAGE) return image_share(node, *p->seeds, &sliding);
    return weight_share(node, node_input(node, IMAGE), *p->seeds, &sliding);
}

// The node is the transpose of a convolution from its result to its input.
Value *gradient_conv_transpose(Pullback *p) {
    const Node *node = p->node;
    p->declines = has_empty_operand(node);
    if (p->declines) return NULL;
    if (p->operand == BIAS) return bias_share(*p->seeds);
    Sliding sliding;
    spread_over_output(node, &sliding);
    for (int i = 0; i < sliding.rank; i++) {
        SlidingAxis *axis = &sliding.axis[i];
        int64_t size = axis->count;
        axis->count = size_at(input_type(node, IMAGE), 2 + i);
        axis->after = max64((axis->count - 1) * axis->stride + span_of(axis) - axis->before - size, 0);
    }
    if (p->operand == WEIGHT) return weight_share(node, *p->seeds, node_input(node, IMAGE), &sliding);
    Value *weight = taps_first(node_input(node, WEIGHT), int_attr(node, "groups"));
    return channels_first(convolved(channels_last(*p->seeds), weight, &sliding, "constant"));
}
