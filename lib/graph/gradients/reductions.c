// The rules of reductions and contractions, and of the composites whose definitions subtract a maximum that the
// result does not depend on.
#include "lib/graph/composites/formula.h"
#include "lib/graph/gradients/rules.h"

// A value of the shape of the node's result, with an axis of size 1 for each that was reduced.
static Value *with_axes_kept(const Node *node, Value *x) {
    Type kept = node_is(node, OP_CONTRACT) ? reduced_domain(node) : *input_type(node, 0);
    EACH_BIT (axis, reduced_axes(node)) kept.dim[axis] = dim_of(1);
    return with_shape(x, &kept);
}

static Value *seed_of(const Pullback *p) { return with_axes_kept(p->node, widened(*p->seeds)); }
static Value *reduced_alike(const Pullback *p, OpCode code, Value *x) {
    return reduced(code, x, reduced_axes(p->node), true);
}

Value *gradient_sum(Pullback *p) { return with_axes_kept(p->node, *p->seeds); }

// Elements that tie share the seed equally. If the result is NaN, none wins, and all get NaN.
Value *gradient_of_extreme(Pullback *p) {
    Value *g = seed_of(p), *extreme = with_axes_kept(p->node, p->node->outputs), *zero = number_like(g, 0);
    Value *wins = DO(EQUAL, operand_of(p), extreme),
          *count = reduced_alike(p, OP_SUM, DO(WHERE, wins, number_like(g, 1), zero));
    return DO(WHERE, wins, over(g, count), DO(WHERE, DO(ISNAN, extreme), widened(extreme), zero));
}

Value *other_factors(Value *x, Value *product, Value *zero_count, Value *zero_sum) {
    if (!x) return NULL;
    Value *zero = number_like(x, 0), *one = number_like(x, 1), *is_zero = DO(EQUAL, x, zero);
    Value *count = minus(zero_count, as_dtype(is_zero, x->type.dtype));
    Value *lone = DO(WHERE, DO(EQUAL, count, one), minus(zero_sum, DO(WHERE, is_zero, x, zero)), zero);
    return times(over(product, DO(WHERE, is_zero, one, x)), DO(WHERE, DO(EQUAL, count, zero), one, lone));
}

Value *gradient_prod(Pullback *p) {
    Value *x = wide_operand(p->node), *zero = number_like(x, 0), *is_zero = DO(EQUAL, x, zero);
    if (!is_zero) return NULL;
    Value *product = reduced_alike(p, OP_PROD, DO(WHERE, is_zero, number_like(x, 1), x));
    Value *zero_count = reduced_alike(p, OP_SUM, as_dtype(is_zero, x->type.dtype));
    Value *others = other_factors(x, product, zero_count, reduced_alike(p, OP_SUM, DO(WHERE, is_zero, x, zero)));
    return times(seed_of(p), others);
}

// The seed takes the operand's place, and the sum runs over the axes that the operand lacks.
Value *gradient_contract(Pullback *p) {
    Type domain = reduced_domain(p->node), own = operand_of(p)->type;
    Value *g = with_axes_kept(p->node, *p->seeds), *other = node_input(p->node, !p->operand);
    int added = domain.rank - own.rank;
    uint64_t lacked = 0;
    for (int axis = 0; axis < domain.rank; axis++) {
        Dim size = axis < added ? dim_of(1) : own.dim[axis - added];
        if (!dim_surely_equal(size, domain.dim[axis]) && dim_equal(size, 1)) lacked |= bit(axis);
    }
    other = with_new_axes(other, 0, domain.rank - other->type.rank);
    add_product(p->adjoint, p->operand ? other : g, p->operand ? g : other, lacked);
    return NULL;
}

// ---- Composites

Value *gradient_softmax(Pullback *p) {
    Value *g = widened(*p->seeds), *y = widened(p->node->outputs);
    return times(y, minus(g, reduced_alike(p, OP_SUM, times(g, y))));
}

Value *gradient_log_softmax(Pullback *p) {
    Value *g = widened(*p->seeds), *weights = DO(EXP, widened(p->node->outputs));
    return minus(g, times(weights, reduced_alike(p, OP_SUM, g)));
}

Value *gradient_logsumexp(Pullback *p) {
    Value *x = wide_operand(p->node), *weights = DO(EXP, minus(x, reduced_alike(p, OP_MAX, x)));
    return times(weights, over(seed_of(p), reduced_alike(p, OP_SUM, weights)));
}
