// What a profile says of a step: its name, the op that its time counts towards, and the least that it could take.
#pragma once

#include "jit/plan/draft.h"

typedef struct {
    const char *name; // all the ops that it computes
    const char *op;
    double floor_cycles; // on one thread; 0 if it is not known
} StepLabel;

// Of the constants that one run reads.
int64_t draft_weight_bytes(const Draft *draft);
StepLabel label_task(Arena *arena, const Draft *draft, const Task *task, int64_t weight_bytes);
