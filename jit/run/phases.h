// Running a program whose sizes depend on data. Each phase (jit/passes/phases.h) has a planner and a runner of its own.
// The results of one are allocated when their shapes are known, and freed once no later phase reads them.
#pragma once

#include "jit/passes/phases.h"
#include "jit/run/runner.h"

typedef struct {
    PhaseGraph cut;
    Runner *runner;
} ProgramPhase;

// Most programs have one phase, which is the whole graph.
typedef struct {
    ProgramPhase *items;
    int count;
    int handed_on;    // the results of all phases but the last
    int *last_reader; // for each of those, a phase
} Phases;

// `whole` is the runner of the whole graph. It goes unused if there are several phases.
jit_status phases_create(Arena *owner, Runner *whole, Phases *phases, jit_error *error);

// A run between two phases.
typedef struct {
    Arena *arena;
    const Phases *phases;
    int next;
    jit_tensor *inputs; // of the next phase
    size_t input_count;
    jit_tensor *handed_on;
    int made;
} PhasedRun;

// `scratch` owns the run's memory.
jit_status phased_run_begin(Arena *scratch, const Phases *phases, const jit_tensor *inputs, size_t input_count,
                            PhasedRun **run, jit_error *error);
// Runs the next phase, which must not be the last.
jit_status phased_run_advance(PhasedRun *run, jit_error *error);
// Begins, and runs all phases but the last, whose outputs are the caller's.
jit_status phased_run_to_last(Arena *scratch, const Phases *phases, const jit_tensor *inputs, size_t input_count,
                              PhasedRun **run, jit_error *error);

static inline Runner *next_runner(const PhasedRun *run) { return run->phases->items[run->next].runner; }

// Fails if there are several phases, naming the op that begins the second. `consequence` ends the sentence.
jit_status require_one_phase(const Phases *phases, const char *consequence, jit_error *error);
