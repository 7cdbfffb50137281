// pow by a small constant. Each formula rounds at most three times, so it stays within pow's 3.5 ULP, and no
// intermediate overflows or underflows unless the result does. Halves are computed in f32 and rounded once.
#include "jit/passes/rule_parts.h"
#include "lib/graph/composites/formula.h"

#include <math.h>

enum { X, EXPONENT };

static Verdict verify_exponent(const Match *match) {
    double y = uniform_number(match->at[EXPONENT]);
    if (!is_static(match->root)) return REFUSE("a shape is not known yet");
    if (y == 0 || y == 1 || y == 2 || y == 3 || y == 4) return ACCEPT;
    bool has_formula = dtype_in(match->root->type.dtype, FLOATS) && (y == -1 || y == -2 || fabs(y) == 0.5);
    return ACCEPT_IF(has_formula, "no short formula is accurate enough for this exponent");
}

static Value *square(Graph *graph, Value *x) { return APPLY(graph, OP_MULTIPLY, x, x); }

// Unlike sqrt, pow gives +0 for -0 and +inf for -inf.
static Value *square_root(Graph *graph, Value *x, jit_dtype dtype) {
    Value *is_minus_infinity = APPLY(graph, OP_EQUAL, x, graph_number(graph, dtype, -INFINITY));
    Value *root = APPLY(graph, OP_ABS, APPLY(graph, OP_SQRT, x));
    return APPLY(graph, OP_WHERE, is_minus_infinity, graph_number(graph, dtype, INFINITY), root);
}

static Value *power(Graph *graph, Value *x, jit_dtype dtype, double y) {
    if (y == 0) return graph_number(graph, dtype, 1);
    if (y == 2) return square(graph, x);
    if (y == 3) return APPLY(graph, OP_MULTIPLY, square(graph, x), x);
    if (y == 4) return square(graph, square(graph, x));
    if (y == 0.5) return square_root(graph, x, dtype);
    if (y == -0.5) return APPLY(graph, OP_RECIPROCAL, square_root(graph, x, dtype));
    if (y == -1) return APPLY(graph, OP_RECIPROCAL, x);
    if (y == -2) return square(graph, APPLY(graph, OP_RECIPROCAL, x)); // x * x would overflow before the result is 0
    return x;
}

static Value *rewrite_power(Graph *graph, const Match *match) {
    jit_dtype dtype = match->root->type.dtype, working = dtype_in(dtype, HALVES) ? JIT_F32 : dtype;
    Value *result = power(graph, as_dtype(match->at[X], working), working, uniform_number(match->at[EXPONENT]));
    return broadcast_like(graph, as_dtype(result, dtype), match->root);
}

static const Rule small_power = {
    .name = "small-power",
    .pattern = PAT(OP_POW, ANY(X), AS(EXPONENT, WHEN(is_uniform))),
    .verify = verify_exponent,
    .rewrite = rewrite_power,
};

const RuleSet power_rules = {&small_power, 1};
