// Running a program whose sizes depend on data. Each phase (jit/passes/phases.h) has a planner and a runner of its own.
// The results of one are allocated when their shapes are known, and freed once no later phase reads them.
#pragma once

#include "jit/passes/phases.h"
#include "jit/run/runner.h"

typedef struct Phases Phases;

typedef struct {
    PhaseGraph cut;
    Runner *runner;
    Phases *bodies; // two places for each operator that is driven after it
} ProgramPhase;

// Most programs have one phase, which is the whole graph.
struct Phases {
    ProgramPhase *items;
    int count;
    int tensor_count;         // that they make, with the last one's results
    int *last_reader;         // for each of those, a phase; 0 if there is none
    LIST(Planner *) planners; // of the phases and, at any depth, of their bodies
};

// `whole` is the runner of the whole graph. It goes unused if there are several phases.
jit_status phases_create(Arena *owner, Runner *whole, Phases *phases, jit_error *error);

// Fails if there are several phases, naming the op that begins the second. `consequence` ends the sentence.
jit_status require_one_phase(const Phases *phases, const char *consequence, jit_error *error);

// A row-major tensor that owns its memory.
typedef struct {
    jit_spec spec;
    char *data;
} HeldTensor;

// A run between two phases.
typedef struct {
    Arena *arena;
    const Phases *phases;
    int next;
    jit_tensor *inputs; // of the next phase
    size_t input_count;
    HeldTensor *tensors;
    int made;
} PhasedRun;

// `scratch` owns the run's memory.
jit_status phased_run_begin(Arena *scratch, const Phases *phases, const jit_tensor *inputs, size_t input_count,
                            PhasedRun **run, jit_error *error);
// Runs the next phase, and what is driven after it.
jit_status phased_run_advance(PhasedRun *run, jit_error *error);
// Begins, and runs all phases but the last, whose outputs may then be the caller's.
jit_status phased_run_to_last(Arena *scratch, const Phases *phases, const jit_tensor *inputs, size_t input_count,
                              PhasedRun **run, jit_error *error);

static inline Runner *next_runner(const PhasedRun *run) { return run->phases->items[run->next].runner; }

// ---- For driven.c

static inline const jit_allocator *allocator_of(const PhasedRun *run) {
    return &run->phases->items->runner->planner->settings.allocator;
}

static inline jit_tensor view_of_held(const HeldTensor *held) {
    return (jit_tensor){held->data, held->spec.shape, NULL, held->spec.rank, held->spec.dtype};
}

static inline Type type_of_held(const HeldTensor *held) {
    return fixed_type(held->spec.dtype, held->spec.rank, held->spec.shape);
}

// Frees the memory of `to`, and moves the tensor there.
void move_held(const PhasedRun *run, HeldTensor *from, HeldTensor *to);

// It may replace the operands.
jit_status drive_control(const PhasedRun *run, const DrivenControl *control, const Phases *bodies, HeldTensor *operands,
                         HeldTensor *outputs, jit_error *error);
