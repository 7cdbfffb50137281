// A plan holds everything needed to run a program on tensors of given shapes and strides. It keeps no reference to the
// graphs that it was made from. It is immutable, so any number of calls may share it.
#pragma once

#include "jit/plan/step.h"

typedef struct {
    Entry entry;
    const Port *ports;
    StepList steps;
    int64_t block_bytes;
    int64_t weight_bytes;   // only for the steps' labels
    double nanoseconds;     // a rough estimate of a run on one thread
    int64_t scratch_stride; // for each part of a step
    int most_parts;         // the most parts that any step can use, given enough threads
    int most_host_tensors, slice_count;
} Plan;

// Finds or makes the plan, which `holder` then holds. `team` compiles and precomputes.
jit_status plan_for(Arena *scratch, Planner *planner, const Request *request, const Team *team, Arena *holder,
                    const Plan **plan, jit_error *error);

// Does as much of plan_for as it can. Without the data of constant inputs it only loads the kernels. For a target that
// this machine cannot run, it reports errors and updates the counters, and compiles only if `for_any_target`.
jit_status plan_without_data(Arena *scratch, Planner *planner, const Request *request, const Team *team,
                             bool for_any_target, jit_error *error);
