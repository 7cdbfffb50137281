// pow by a small constant. Each formula rounds at most three times, so it stays within pow's 3.5 ULP, and no
// intermediate overflows or underflows unless the result does. Halves are computed in f32 and rounded once.
#include "jit/passes/rule_parts.h"
#include "lib/graph/composites/formula.h"

#include <math.h>

enum { X, EXPONENT };

static Verdict verify_exponent(const Match *match) {
    double y = uniform_number(match->at[EXPONENT]);
    if (!is_static(match->root)) return NOT_STATIC;
    if (y == 0 || y == 1 || y == 2 || y == 3 || y == 4) return ACCEPT;
    bool has_formula = dtype_in(match->root->type.dtype, FLOATS) && (y == -1 || y == -2 || fabs(y) == 0.5);
    return ACCEPT_IF(has_formula, "no short formula is accurate enough for this exponent");
}

static Value *square(Value *x) { return times(x, x); }

// Unlike sqrt, pow gives +0 for -0 and +inf for -inf.
static Value *square_root(Value *x) {
    Value *is_minus_infinity = DO(EQUAL, x, number_like(x, -INFINITY)), *root = DO(ABS, DO(SQRT, x));
    return DO(WHERE, is_minus_infinity, number_like(x, INFINITY), root);
}

static Value *power(Value *x, double y) {
    if (y == 0) return number_like(x, 1);
    if (y == 2) return square(x);
    if (y == 3) return times(square(x), x);
    if (y == 4) return square(square(x));
    if (y == 0.5) return square_root(x);
    if (y == -0.5) return DO(RECIPROCAL, square_root(x));
    if (y == -1) return DO(RECIPROCAL, x);
    if (y == -2) return square(DO(RECIPROCAL, x)); // x * x would overflow before the result is 0
    return x;
}

static Value *rewrite_power(const Match *match) {
    Value *result = power(widened(match->at[X]), uniform_number(match->at[EXPONENT]));
    return broadcast_like(rounded_for(match->root->producer, result), match->root);
}

static const Rule small_power = {
    .name = "small-power",
    .pattern = PAT(OP_POW, ANY(X), AS(EXPONENT, WHEN(is_uniform))),
    .verify = verify_exponent,
    .rewrite = rewrite_power,
};

const RuleSet power_rules = {&small_power, 1};
