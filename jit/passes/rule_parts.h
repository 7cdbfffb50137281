// What the built-in rewrite rules share.
#pragma once

#include "lib/graph/rewrite.h"

// Whether the value and all that its producer reads have static shapes.
bool is_static(const Value *value);
bool is_static_view(const Value *value, OpCode view);
#define NOT_STATIC REFUSE("a shape is not known yet")
static inline Verdict verify_static(const Match *match) { return is_static(match->root) ? ACCEPT : NOT_STATIC; }

// A constant of one element, or a broadcast of one.
bool is_uniform(const Value *value);
Scalar uniform_scalar(const Value *value);
double uniform_number(const Value *value);

// Each returns `x` itself if it has the shape already. `view` is a reshape or a broadcast.
Value *viewed_as(OpCode view, Value *x, const Type *shape);
Value *reshaped_like(Value *x, const Value *like);
Value *broadcast_like(Value *x, const Value *like);
Value *filled_like(Scalar element, const Value *like);

extern const RuleSet view_rules, algebra_rules, power_rules;
