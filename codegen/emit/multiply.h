// The code of a multiplier (see multipliers.h). In a Vec of its factors, each lane is an integer that holds one group.
#pragma once

#include "codegen/emit/memory.h"
#include "codegen/multipliers.h"

typedef struct {
    jit_dtype stored;
    int fields, field; // how many elements each stored one holds, and which of them to take
} RightElements;

// `stride` is 0 for the same group in every lane, or 1.
Vec load_left_factors(const Emitter *e, const Multiplier *multiplier, LLVMValueRef first, Quantity stride,
                      VectorStep step);
Vec load_right_factors(const Emitter *e, const Multiplier *multiplier, RightElements elements, LLVMValueRef first,
                       VectorStep step);
// `left` and `right` each hold fields_at_once() factors.
Vec add_products(const Multiplier *multiplier, const Vec *left, const Vec *right, Vec sum);
