// What overlaps among a caller's tensors mean for a plan.
#pragma once

#include "jit/plan/plan.h"

// Room for the work, one for each port.
typedef struct {
    uintptr_t begin, end;
    int port;
} Extent;

// Sets is_endangered[i] for each input that an output would overwrite before its last reading, skipping those that are
// set already, and counts them in `*found`. Outputs that overlap each other are an error. NULL data overlaps nothing.
jit_status find_endangered_inputs(const Planner *planner, const Plan *plan, void *const *data, Extent *extents,
                                  bool *is_endangered, int *found, jit_error *error);
