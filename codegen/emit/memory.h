// Vector loads and stores at any stride. None touches memory before its first element or after its last.
#pragma once

#include "codegen/emit/emitter.h"

// The elements that one step of a vector loop takes. A tail has one part, and one of the two counts.
typedef struct {
    int lanes, parts;
    LLVMValueRef live;     // of a masked tail: the lanes in use
    LLVMValueRef repeated; // of a shifted tail: the first lanes, which the step before took too
    LLVMValueRef overlap;  // of a whole step at a stride of 0 or 1: how many lanes its last part is moved back, or NULL
} VectorStep;

// The addresses of those elements: lane i is at first[i * stride + offsets[i]].
typedef struct {
    jit_dtype dtype;
    LLVMValueRef first;
    Quantity stride;
    const Vec *offsets; // may be NULL, and is for stores
    bool streams;
} Run;

LLVMValueRef fill_lanes(const Emitter *e, LLVMValueRef scalar, int lanes);
LLVMValueRef lane_of(const Emitter *e, LLVMValueRef vector, int lane);
// Lane i of the result is lane picks[i] of a and b laid end to end.
LLVMValueRef shuffle(const Emitter *e, LLVMValueRef a, LLVMValueRef b, const int *picks, int count);
// The numbers from `first` on, as a vector of the given type of integer.
LLVMValueRef lane_numbers(LLVMTypeRef element, int first, int lanes);
// The lanes of a tail that are neither idle nor repeated.
Vec live_mask(const Emitter *e, VectorStep step);

// Idle lanes hold zero or a copy of a live one. A stride of 0 gives every part the same value.
Vec emit_load(const Emitter *e, Run run, VectorStep step);
// Each lane takes the entry at its i32 position, from the table of `entries` at the start of the run.
Vec emit_table_load(const Emitter *e, Run run, int entries, Vec positions);
// Four consecutive elements at each lane's place, as the four parts of the result. The step has one part.
Vec emit_quad_load(const Emitter *e, Run run, VectorStep step);
// Stores `count` vectors to consecutive elements at each lane's place. At a stride of 0, lane 0 is stored.
void emit_store(const Emitter *e, Run run, VectorStep step, const Vec *values, int count);
