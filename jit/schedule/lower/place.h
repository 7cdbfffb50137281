// Views of stored values, which are only other strides over the same buffer.
#pragma once

#include "jit/schedule/nest/scheduler.h"

// Where the value can be loaded from, or NULL if it must be computed.
const Place *find_place(Scheduler *s, const Value *value);
// A new row-major temporary.
const Place *temporary_place(Scheduler *s, const Type *type, jit_dtype dtype, const char *name);
// Records that an output belongs at `place`. If it only rearranges a value, that value is stored there instead.
void set_destination(Scheduler *s, const Value *output, const Place *place);
