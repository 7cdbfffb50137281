// Checks the invariants of the loop nests, so that a faulty step is caught before the emitter makes code of its output.
#pragma once

#include "jit/schedule/nest/scheduler.h"

// The lowest and highest address, in elements.
typedef struct {
    int64_t low, high;
} AddressRange;

// `external` gives the addresses of each input and then each output, which depend on the caller's strides. With
// `is_final`, the loops must also be in the form that the emitters take. A violation is a JIT_ERR_INTERNAL.
jit_status verify_nests(const Scheduler *s, const AddressRange *external, bool is_final, jit_error *error);
