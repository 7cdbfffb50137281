// Finds the overlaps among a caller's tensors that would make a plan give wrong results.
#pragma once

#include "jit/plan/plan.h"

// Working memory; the caller provides one for each port.
typedef struct {
    uintptr_t begin, end;
    int port;
} Extent;

// An input is endangered if an output would overwrite it before its last read. Sets is_endangered[i] for each such
// input that is not marked yet, and counts those in `*found`. Outputs that overlap each other are an error. A tensor
// with NULL data overlaps nothing.
jit_status find_endangered_inputs(const Planner *planner, const Plan *plan, void *const *data, Extent *extents,
                                  bool *is_endangered, int *found, jit_error *error);
