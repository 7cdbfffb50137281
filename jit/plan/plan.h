// All that running a program on tensors of given shapes and strides needs, and nothing of the graphs that it came from.
// A plan never changes, so any number of calls may share it.
#pragma once

#include "jit/plan/step.h"

typedef struct {
    Entry entry;
    const Port *ports;
    LIST(Step) steps;
    int64_t block_bytes;
    double nanoseconds;     // a rough estimate of a run on one thread
    int64_t scratch_stride; // for each part of a step
    int most_parts;         // that any step could be cut into, given the threads
    int most_host_tensors;
} Plan;

// Finds or makes the plan, which `holder` then holds. `team` compiles and precomputes.
jit_status plan_for(Arena *scratch, Planner *planner, const Request *request, const Team *team, Arena *holder,
                    const Plan **plan, jit_error *error);

// What is left of compiling for a target that this machine cannot run: the checks and the counters.
jit_status plan_without_code(Arena *scratch, Planner *planner, const Request *request, jit_error *error);
