// Finds where values are in memory. A view of a stored value needs no copy: it is the same buffer with other strides.
#pragma once

#include "jit/schedule/nest/scheduler.h"

// Where the value can be loaded from, or NULL if it must be computed.
const Place *find_place(Scheduler *s, const Value *value);
// A new row-major temporary.
const Place *temporary_place(Scheduler *s, const Type *type, jit_dtype dtype, const char *name);
// A temporary for the value, with its axes in the memory order of what it is computed from.
const Place *temporary_like_source(Scheduler *s, const Value *value, jit_dtype dtype);
// Records that an output must be written to `place`. If the output is only a reshape or a permutation of another value,
// that value is written there directly, which saves a copy.
void set_destination(Scheduler *s, const Value *output, const Place *place);
// Where a view's elements are if its operand's are at `source`; NULL if no strides can say, or if `source` is NULL.
const Place *place_through_view(Scheduler *s, const Node *view, const Place *source);
