// The functions outside a kernel that its code may call.
#pragma once

#include "codegen/vec.h"

typedef struct {
    const char *name;
    void (*address)(void);
} External;

// For the loader: a look-up in the process would find nothing once a host such as Python has loaded us privately.
extern const External externals[];
extern const int external_count;

// Calls SLEEF's `function`, such as "pow", on whole registers of f32 or f64.
Vec call_sleef(const char *function, const Vec *operands, int count);
