// Measuring one model. Times are medians, in seconds.
#pragma once

#include "tools/model.h"

// The ways to run a model, timed in turns so that a drift in the machine's speed touches them all alike.
typedef enum { FUSED, UNFUSED, PREBOUND, DYNAMIC, CONTENDERS } Contender;

typedef struct {
    const char *name;
    int64_t kernels, unfused_kernels; // launches in one run
    int64_t bytes;                    // of the inputs and outputs
    double compile;                   // from the graph to a bound call, with an empty kernel cache
    double run[CONTENDERS];           // 0 if not measured, like the next
    double new_shape;                 // binding to a size not seen before
    const char *profile;              // may be NULL
} Measurement;

// Checks the results first. What it returns lives in `results`, and the rest in `arena`.
jit_status measure(Arena *results, Arena *arena, const Model *model, const Arguments *arguments, Measurement *m,
                   jit_error *error);
double median(double *samples, int count); // sorts them
