// Control flow inside an elementwise op: a slow path for rare inputs, called a detour, and calls that take one lane at
// a time.
#pragma once

#include "codegen/vec.h"

// An i1: whether any lane of the bools is set.
LLVMValueRef any_lane(Vec condition);

// What is built between detour_begin and detour_end runs only if some lane of `condition` is set.
typedef struct {
    Vec condition;
    LLVMBasicBlockRef from, join;
} Detour;

Detour detour_begin(Vec condition);
// Merges `count` values: each lane of `values` whose condition is set is replaced by that of `rare`. The other lanes
// keep their bits, so no result depends on its neighbours.
void detour_end(Detour detour, Vec *values, const Vec *rare, int count);

// `usual`, with the lanes where `rare` is set recomputed by the C library's `function`, such as "fmod".
Vec patch_from_libm(Vec usual, Vec rare, const char *function, Vec x, Vec y);

// A phi for each part, with the first incoming values; vec_add_incoming gives the others.
Vec vec_phi(Vec first, LLVMBasicBlockRef from);
void vec_add_incoming(Vec phi, Vec value, LLVMBasicBlockRef from);
