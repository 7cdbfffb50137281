// Tensors placed as a caller might: in any layout, and against an unmapped page, so that a stray access faults.
#pragma once

#include "test/support/random.h"

typedef struct {
    Type type;
    AxisSizes sizes;
    int64_t strides[JIT_MAX_RANK];
    char *data;   // of element 0
    char *memory; // from the lowest element to the end of the highest
    size_t size;
} Placement;

// Row-major if `is_dense`; or else transposed, sliced and reversed at random, with a stride of 0 on `repeated_axes`.
// The memory ends, or sometimes begins, at an unmapped page, and starts out filled with a pattern.
Placement *place(Arena *arena, Random *random, const Type *type, bool is_dense, uint64_t repeated_axes);
jit_tensor placed_tensor(const Placement *placement);
void placement_write(const Placement *placement, const Tensor *tensor);
Tensor placement_read(Arena *arena, const Placement *placement);
// Whether the gaps between elements still hold the pattern. This overwrites the elements.
bool placement_gaps_are_intact(Arena *arena, const Placement *placement);
