// Algebraic rewrites of elementwise ops. Each gives the same bits for every input. That excludes x * 0, x + 0 and x - x
// on floats, which would change NaNs, infinities or the sign of a zero.
#include "jit/passes/rule_parts.h"
#include "lib/graph/composites/formula.h"

#include <math.h>

enum { X, C, INNER };

static Value *rewrite_to_x(const Match *match) { return broadcast_like(match->at[X], match->root); }

static Verdict verify_can_become_x(const Match *match) {
    bool is_scalar = !match->at[C] || match->at[C]->type.rank == 0;
    return is_scalar ? ACCEPT : verify_static(match);
}

// ---- Casts.

// An integer that passes through a float would saturate where it should wrap, so only casts within a kind count.
static bool keeps_every_value(jit_dtype from, jit_dtype to) {
    if (from == JIT_BOOL) return true;
    if (dtype_size(to) <= dtype_size(from)) return false;
    if (dtype_in(from, FLOATS)) return dtype_in(to, FLOATS);
    return dtype_in(to, dtype_in(from, SIGNED_INTEGERS) ? SIGNED_INTEGERS : INTEGERS);
}

static Verdict verify_casts(const Match *match) {
    return ACCEPT_IF(keeps_every_value(match->at[X]->type.dtype, match->at[INNER]->type.dtype),
                     "the first cast changes values");
}

static Value *rewrite_casts(const Match *match) { return as_dtype(match->at[X], match->root->type.dtype); }

static Verdict verify_idle_cast(const Match *match) {
    return ACCEPT_IF(match->root->type.dtype == match->at[X]->type.dtype, "the dtype changes");
}

// ---- Neutral constants.

static bool is_one(const Value *value) { return is_uniform(value) && uniform_number(value) == 1; }
static bool is_zero(const Value *value) { return is_uniform(value) && uniform_number(value) == 0; }

// -0 + +0 is +0, so on floats only adding -0 or subtracting +0 does nothing.
static Verdict verify_zero(const Match *match) {
    bool adds = node_is(match->root->producer, OP_ADD), is_negative = signbit(uniform_number(match->at[C]));
    if (dtype_in(match->root->type.dtype, FLOATS) && adds != is_negative) return REFUSE("it turns -0 into +0");
    return verify_can_become_x(match);
}

// ---- x / 2^k = x * 2^-k: both round the same real number.

static Verdict verify_exact_reciprocal(const Match *match) {
    jit_dtype dtype = match->root->type.dtype;
    double divisor = uniform_number(match->at[C]);
    int exponent = 0;
    if (fabs(frexp(divisor, &exponent)) != 0.5) return REFUSE("the divisor is not a power of two");
    if (scalar_convert((Scalar){.f = 1 / divisor}, JIT_F64, dtype).f * divisor != 1)
        return REFUSE("the reciprocal is out of the dtype's range");
    return verify_can_become_x(match);
}

static Value *rewrite_division(const Match *match) {
    return broadcast_like(times(match->at[X], number_like(match->root, 1 / uniform_number(match->at[C]))), match->root);
}

// ---- Selections.

static Value *rewrite_selection(const Match *match) {
    Value *chosen = node_input(match->root->producer, uniform_scalar(match->at[C]).u ? 1 : 2);
    return broadcast_like(chosen, match->root);
}

#define TWICE(code) PAT(code, AS(INNER, PAT(code, ANY(X))))
#define WITH(code, constant) PAT(code, ANY(X), AS(C, WHEN(constant)))

static const Rule rules[] = {
    {.name = "identity", .pattern = PAT(OP_IDENTITY, ANY(X)), .rewrite = rewrite_to_x},
    {.name = "idle-cast", .pattern = PAT(OP_ASTYPE, ANY(X)), .verify = verify_idle_cast, .rewrite = rewrite_to_x},
    {.name = "cast-twice", .pattern = TWICE(OP_ASTYPE), .verify = verify_casts, .rewrite = rewrite_casts},
    {.name = "negate-twice", .pattern = TWICE(OP_NEGATIVE), .rewrite = rewrite_to_x},
    {.name = "not-twice", .pattern = TWICE(OP_LOGICAL_NOT), .rewrite = rewrite_to_x},
    {.name = "times-one", .pattern = WITH(OP_MULTIPLY, is_one), .verify = verify_can_become_x, .rewrite = rewrite_to_x},
    {.name = "plus-zero", .pattern = WITH(OP_ADD, is_zero), .verify = verify_zero, .rewrite = rewrite_to_x},
    {.name = "minus-zero", .pattern = WITH(OP_SUBTRACT, is_zero), .verify = verify_zero, .rewrite = rewrite_to_x},
    {.name = "divide-by-power-of-two",
     .pattern = WITH(OP_DIVIDE, is_uniform),
     .verify = verify_exact_reciprocal,
     .rewrite = rewrite_division},
    {.name = "known-condition",
     .pattern = PAT(OP_WHERE, AS(C, WHEN(is_uniform)), NULL, NULL),
     .verify = verify_static,
     .rewrite = rewrite_selection},
    {.name = "equal-branches",
     .pattern = PAT(OP_WHERE, NULL, ANY(X), ANY(X)),
     .verify = verify_static,
     .rewrite = rewrite_to_x},
};

const RuleSet algebra_rules = {rules, COUNT_OF(rules)};
