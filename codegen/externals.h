// The functions outside a kernel that its code may call.
#pragma once

#include "codegen/vec.h"

typedef struct {
    const char *name;
    void (*address)(void);
} External;

// The loader gets these by address, because a symbol look-up finds nothing when a host such as Python loads us with
// RTLD_LOCAL.
extern const External externals[];
extern const int external_count;

// Calls SLEEF's `function`, such as "pow", on whole registers of f32 or f64.
Vec call_sleef(const char *function, const Vec *operands, int count);
