// Calls to SLEEF, for the few functions that we have no formula for. externals.c lists those that can be loaded.
#pragma once

#include "codegen/vec.h"

// Calls SLEEF's `function`, such as "pow", on whole registers of f32 or f64.
Vec call_sleef(const char *function, const Vec *operands, int count);
