// The rules of scans. An element reaches the results from its own place on, so its share is a scan from the other end.
#include "lib/graph/composites/formula.h"
#include "lib/graph/gradients/rules.h"

static Value *scanned(const Pullback *p, OpCode scan, Value *x) {
    return formula_apply(scan, VALUES(x), ATTRS(*node_attr(p->node, "axis")));
}

static Value *scanned_back(const Pullback *p, OpCode scan, Value *x) {
    return scanned(p, OP_FLIP, scanned(p, scan, scanned(p, OP_FLIP, x)));
}

Value *gradient_cumulative_sum(Pullback *p) { return scanned_back(p, OP_CUMULATIVE_SUM, *p->seeds); }

// The first 0 gets the products that skip it, up to the second 0. What follows the first gets nothing.
Value *gradient_cumulative_prod(Pullback *p) {
    Value *x = wide_operand(p->node), *g = widened(*p->seeds), *zero = number_like(x, 0), *one = number_like(x, 1);
    Value *is_zero = DO(EQUAL, x, zero), *zeros = scanned(p, OP_CUMULATIVE_SUM, as_dtype(is_zero, JIT_I64));
    Value *is_first = DO(LOGICAL_AND, is_zero, DO(EQUAL, zeros, number_like(zeros, 1)));
    Value *skipping = scanned(p, OP_CUMULATIVE_PROD, DO(WHERE, is_first, one, x));
    Value *whole = scanned_back(p, OP_CUMULATIVE_SUM, times(g, widened(p->node->outputs)));
    return DO(WHERE, is_first, scanned_back(p, OP_CUMULATIVE_SUM, times(g, skipping)),
              DO(WHERE, is_zero, zero, over(whole, DO(WHERE, is_zero, one, x))));
}

// A seed goes to the latest element that set or equalled the record.
Value *gradient_of_record(Pullback *p) {
    Value *x = operand_of(p);
    int axis = node_axis(p->node);
    Value *places = positions(p->node->graph, x->type.rank, axis, x->type.dim[axis]);
    places = DO(WHERE, DO(EQUAL, x, p->node->outputs), places, number_like(places, 0));
    Value *holders = scanned(p, OP_CUMULATIVE_MAX, places);
    return formula_apply(OP_SCATTER_ELEMENTS, VALUES(widened(take_total(p->adjoint)), holders, widened(*p->seeds)),
                         ATTRS(INT_ATTR("axis", axis), STRING_ATTR("reduction", "add")));
}

// The sum of g e^(x - result) over the later places where g is positive, in logarithms so that nothing overflows.
static Value *positive_share(const Pullback *p, Value *g) {
    const double negligible = -1e30; // unlike -inf, it has a gradient
    Value *is_left_out = DO(LESS_EQUAL, g, number_like(g, 0));
    Value *logs = minus(DO(LOG, DO(WHERE, is_left_out, number_like(g, 1), g)), widened(p->node->outputs));
    logs = DO(WHERE, is_left_out, number_like(g, negligible), logs);
    return DO(EXP, plus(wide_operand(p->node), scanned_back(p, OP_CUMULATIVE_LOGSUMEXP, logs)));
}

Value *gradient_cumulative_logsumexp(Pullback *p) {
    Value *g = widened(*p->seeds), *gain = positive_share(p, g);
    return minus(gain, positive_share(p, DO(NEGATIVE, g)));
}
