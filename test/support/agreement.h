// Comparing tensors. Any NaN equals any NaN.
#pragma once

#include "lib/graph/type.h"

// A float may be off by `ulps` ULPs of itself, or of `floor` if that is larger. With 0, even signs of zeros must agree.
typedef struct {
    double ulps, floor;
    double exact_below; // nothing smaller than this may be off
} Tolerance;

#define BIT_FOR_BIT ((Tolerance){0})

// NULL if they agree, or else a sentence about the first element that does not. Its index goes to `where`, if given.
const char *disagreement(Arena *arena, const Tensor *actual, const Tensor *expected, Tolerance tolerance,
                         int64_t *where);
const char *element_text(Arena *arena, const Tensor *tensor, int64_t index);
