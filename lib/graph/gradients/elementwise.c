// The rules of elementwise ops. Where a slope is 0 by choice, the seed is selected away and not multiplied, since it
// may be infinite. Halves are worked in f32.
#include "lib/graph/composites/formula.h"
#include "lib/graph/gradients/rules.h"

#include <math.h>

// A formula of the seed g, the operands X and Y, and the result Z.
#define RULE(op)                                                                                                       \
    static Value *share_##op(const Pullback *p, Value *g);                                                             \
    Value *gradient_##op(Pullback *p) { return share_##op(p, widened(*p->seeds)); }                                    \
    static Value *share_##op(__attribute__((unused)) const Pullback *p, Value *g)
#define X widened(node_input(p->node, 0))
#define Y widened(node_input(p->node, 1))
#define Z widened(p->node->outputs)
#define OWN widened(node_input(p->node, p->operand))
#define OTHER widened(node_input(p->node, !p->operand))

static Value *squared(Value *x) { return times(x, x); }
static Value *one_minus_square(Value *x) { return times(one_minus(x), shifted(x, 1)); } // accurate near 1 and -1
static Value *zero_where(Value *condition, Value *x) { return DO(WHERE, condition, number_like(x, 0), x); }
static Value *one_where_zero(Value *x) { return DO(WHERE, DO(EQUAL, x, number_like(x, 0)), number_like(x, 1), x); }

// A step function is flat wherever it has a slope.
Value *gradient_of_steps(__attribute__((unused)) Pullback *p) { return NULL; }

// Also of a cast, a broadcast and a sum of two, since every share is fitted to its operand.
Value *gradient_identity(Pullback *p) { return *p->seeds; }

// ---- One operand

RULE(abs) { return times(g, DO(SIGN, X)); }
RULE(negative) { return DO(NEGATIVE, g); }
RULE(reciprocal) { return times(DO(NEGATIVE, g), squared(Z)); }
RULE(sqrt) { return over(scaled(g, 0.5), Z); }
RULE(rsqrt) { return times(scaled(g, -0.5), times(squared(Z), Z)); }
RULE(exp) { return times(g, Z); }
RULE(exp2) { return times(g, scaled(Z, M_LN2)); }
RULE(expm1) { return times(g, DO(EXP, X)); }
RULE(log) { return over(g, X); }
RULE(log1p) { return over(g, shifted(X, 1)); }
RULE(log2) { return over(scaled(g, M_LOG2E), X); }
RULE(log10) { return over(scaled(g, M_LOG10E), X); }
RULE(sin) { return times(g, DO(COS, X)); }
RULE(cos) { return times(DO(NEGATIVE, g), DO(SIN, X)); }
RULE(tan) { return times(g, shifted(squared(Z), 1)); }
RULE(asin) { return times(g, DO(RSQRT, one_minus_square(X))); }
RULE(acos) { return times(DO(NEGATIVE, g), DO(RSQRT, one_minus_square(X))); }
RULE(atan) { return over(g, shifted(squared(X), 1)); }
RULE(sinh) { return times(g, DO(COSH, X)); }
RULE(cosh) { return times(g, DO(SINH, X)); }
RULE(tanh) { return times(g, one_minus_square(Z)); }
RULE(asinh) { return over(g, DO(HYPOT, X, number_like(g, 1))); }
RULE(acosh) { return over(g, times(DO(SQRT, shifted(X, -1)), DO(SQRT, shifted(X, 1)))); }
RULE(atanh) { return over(g, one_minus_square(X)); }
RULE(erf) { return times(g, scaled(DO(EXP, DO(NEGATIVE, squared(X))), M_2_SQRTPI)); }

// ---- Activations

// It reads the result, which the next layer keeps anyway.
RULE(relu) { return zero_where(DO(LESS_EQUAL, Z, number_like(g, 0)), g); }
RULE(sigmoid) { return times(g, times(Z, one_minus(Z))); }
RULE(softplus) { return times(g, DO(SIGMOID, X)); }

// The slope of x sigmoid(u), given x u'.
static Value *gated_slope(Value *u, Value *stretched) {
    Value *gate = DO(SIGMOID, u);
    return times(gate, shifted(times(stretched, one_minus(gate)), 1));
}

RULE(silu) { return times(g, gated_slope(X, X)); }

// (1 + tanh(u / 2)) / 2 is sigmoid(u). Far from 0 the gate is exactly 0 or 1, and x is bounded so that x^3 is finite.
RULE(gelu_tanh) {
    const double linear = M_SQRT2 * M_2_SQRTPI, cubic = linear * 0.044715;
    Value *x = DO(MINIMUM, DO(MAXIMUM, X, number_like(g, -100)), number_like(g, 100)), *square = squared(x);
    Value *u = times(x, shifted(scaled(square, cubic), linear));
    return times(g, gated_slope(u, times(x, shifted(scaled(square, 3 * cubic), linear))));
}

RULE(gelu) {
    Value *below = shifted(scaled(DO(ERF, scaled(X, M_SQRT1_2)), 0.5), 0.5);
    Value *density = scaled(DO(EXP, scaled(squared(X), -0.5)), M_2_SQRTPI * M_SQRT1_2 / 2);
    return times(g, plus(below, times(X, density)));
}

RULE(mish) {
    Value *gate = DO(TANH, DO(SOFTPLUS, X));
    return times(g, plus(gate, times(times(X, DO(SIGMOID, X)), one_minus_square(gate))));
}

// Their definitions would multiply a seed of 0 by an e^x that has overflowed.
static Value *exponential_unit(Value *g, Value *x, double alpha, double rate) {
    Value *is_negative = DO(LESS, x, number_like(x, 0));
    Value *below = scaled(DO(EXP, scaled(DO(WHERE, is_negative, x, number_like(x, 0)), rate)), alpha);
    return DO(WHERE, is_negative, times(g, below), g);
}

RULE(elu) { return exponential_unit(g, X, real_attr(p->node, "alpha"), 1); }
RULE(celu) { return exponential_unit(g, X, 1, 1 / real_attr(p->node, "alpha")); }
RULE(selu) { return exponential_unit(scaled(g, real_attr(p->node, "gamma")), X, real_attr(p->node, "alpha"), 1); }

// ---- Several operands

RULE(subtract) { return p->operand ? DO(NEGATIVE, g) : g; }
RULE(multiply) { return times(g, OTHER); }
RULE(fma) { return p->operand == 2 ? g : times(g, OTHER); }
RULE(divide) { return p->operand ? times(over(g, Y), DO(NEGATIVE, Z)) : over(g, Y); }

static Value *share_of_residue(const Pullback *p, Value *g) {
    return p->operand ? times(g, DO(ROUND, over(minus(Z, X), Y))) : g;
}
RULE(remainder) { return share_of_residue(p, g); }
RULE(fmod) { return share_of_residue(p, g); }

// x^0 has a slope of 0 even at 0, and so has 0^y. A constant exponent stays one, so that its power needs no `pow`.
RULE(pow) {
    if (p->operand) return times(g, times(Z, DO(LOG, one_where_zero(X))));
    const Tensor *known = value_constant(node_input(p->node, 1));
    if (!known || type_elements(&known->type) != 1) {
        Value *is_singular = DO(LOGICAL_AND, DO(EQUAL, X, number_like(g, 0)), DO(EQUAL, Y, number_like(g, 0)));
        return times(g, times(Y, DO(POW, DO(WHERE, is_singular, number_like(g, 1), X), shifted(Y, -1))));
    }
    double y = tensor_get(known, 0).f;
    return y == 0 ? NULL : times(g, scaled(DO(POW, X, number_like(g, y - 1)), y));
}

// Operands that tie get half each.
static Value *share_of_winner(const Pullback *p, Value *g, Value *loses) {
    return zero_where(loses, DO(WHERE, DO(EQUAL, X, Y), scaled(g, 0.5), g));
}
RULE(maximum) { return share_of_winner(p, g, DO(LESS, OWN, OTHER)); }
RULE(minimum) { return share_of_winner(p, g, DO(GREATER, OWN, OTHER)); }

RULE(atan2) {
    Value *radius = DO(HYPOT, X, Y);
    return times(p->operand ? DO(NEGATIVE, g) : g, over(over(OTHER, radius), radius));
}

RULE(hypot) { return times(g, over(OWN, Z)); }
RULE(copysign) { return p->operand ? NULL : times(g, times(DO(SIGN, X), DO(SIGN, Z))); }
RULE(nextafter) { return p->operand ? NULL : g; }
RULE(logaddexp) { return times(g, DO(SIGMOID, minus(OWN, OTHER))); }

RULE(where) {
    Value *condition = node_input(p->node, 0);
    return p->operand == 1 ? DO(WHERE, condition, g, number_like(g, 0)) : zero_where(condition, g);
}
