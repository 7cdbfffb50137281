// Elementwise composites: clipping and the activations that need no emitter of their own.
#include "lib/graph/composites/formula.h"

static Value *where_negative(Value *x, Value *instead) { return DO(WHERE, DO(LESS, x, number_like(x, 0)), instead, x); }

DEFINITION(stop_gradient) { return node_input(node, 0); }
DEFINITION(square) { return times(node_input(node, 0), node_input(node, 0)); }
DEFINITION(clip) { return DO(MINIMUM, DO(MAXIMUM, node_input(node, 0), node_input(node, 1)), node_input(node, 2)); }

DEFINITION(prelu) {
    Value *x = node_input(node, 0);
    return where_negative(x, times(x, node_input(node, 1)));
}

DEFINITION(leaky_relu) {
    Value *x = wide_operand(node);
    return where_negative(x, scaled(x, real_attr(node, "negative_slope")));
}

static Value *elu(Value *x, double alpha) { return where_negative(x, scaled(DO(EXPM1, x), alpha)); }

DEFINITION(elu) { return elu(wide_operand(node), real_attr(node, "alpha")); }
DEFINITION(selu) { return scaled(elu(wide_operand(node), real_attr(node, "alpha")), real_attr(node, "gamma")); }

DEFINITION(celu) {
    Value *x = wide_operand(node);
    double alpha = real_attr(node, "alpha");
    return where_negative(x, scaled(DO(EXPM1, scaled(x, 1 / alpha)), alpha));
}

static Value *ramp(Value *x, double slope, double offset) {
    Value *above_zero = DO(RELU, shifted(scaled(x, slope), offset));
    return DO(MINIMUM, above_zero, number_like(x, 1));
}

// x times a gate, which is 0 at an infinity where the limit is 0 too.
static Value *gated(Value *x, Value *gate) {
    Value *zero = number_like(x, 0);
    Value *closed = DO(EQUAL, gate, zero);
    return times(DO(WHERE, closed, DO(COPYSIGN, zero, x), x), gate);
}

DEFINITION(hardsigmoid) { return ramp(wide_operand(node), real_attr(node, "alpha"), real_attr(node, "beta")); }

DEFINITION(hardswish) {
    Value *x = wide_operand(node);
    Value *bounded = DO(MAXIMUM, x, number_like(x, -3)); // the gate is shut below, and -inf must not meet its 0
    return times(bounded, ramp(x, 1.0 / 6, 0.5));
}

DEFINITION(swish) {
    double alpha = real_attr(node, "alpha");
    if (alpha == 1) return DO(SILU, node_input(node, 0));
    Value *x = wide_operand(node);
    return gated(x, DO(SIGMOID, scaled(x, alpha)));
}

DEFINITION(softsign) {
    Value *x = wide_operand(node);
    Value *ratio = over(x, shifted(DO(ABS, x), 1));
    Value *limit = DO(SIGN, x);
    return DO(WHERE, DO(ISINF, x), limit, ratio);
}

DEFINITION(shrink) {
    Value *x = wide_operand(node);
    double lambd = real_attr(node, "lambd"), bias = real_attr(node, "bias");
    Value *high = DO(GREATER, x, number_like(x, lambd));
    Value *low = DO(LESS, x, number_like(x, -lambd));
    Value *rest = shifted(x, -bias);
    rest = DO(WHERE, high, rest, number_like(x, 0));
    return DO(WHERE, low, shifted(x, bias), rest);
}

DEFINITION(thresholded_relu) {
    Value *x = wide_operand(node);
    Value *above = DO(GREATER, x, number_like(x, real_attr(node, "alpha")));
    return DO(WHERE, above, x, number_like(x, 0));
}
