// Where a contraction finds its operands.
#pragma once

#include "jit/schedule/lower/place.h"

bool is_exact_cast(const Node *node);
// Where the value's elements are stored, looking through views and exact casts, so perhaps in a narrower dtype. NULL if
// it has to be computed.
const Place *storage_of(Scheduler *s, const Value *value);
// The same, or else the strides that converted_place would give it, in no buffer.
const Place *likely_place(Scheduler *s, const Value *value);
// The value in exactly this dtype, in a temporary if it is not stored that way.
const Place *converted_place(Scheduler *s, const Value *value, jit_dtype dtype);
