// Planning turns a graph and the shapes of one call into a list of steps that can run with no further decision.
//
//     request.c     the types and layouts of the caller's tensors, which are the key of a plan
//     fused.c       runs the passes, once for all sizes that pass the same guards
//     draft.c       puts in the sizes, and schedules each distinct executor into launches
//     control.c     does that for the bodies of `if` and `loop`
//     updates.c     lets an executor write straight into the part of an array that it updates
//     placement.c   gives each intermediate an offset in one block of memory
//     precompute.c  runs the launches that read only constants, once
//     step.c        fixes every argument of a launch
//     label.c       names a step for profiles, and bounds its time from below
//     plan.c        drives these, has the kernels loaded, and caches the result
//
// A Planner holds what all plans of one program have in common.
#pragma once

#include "jit/cache/kernels.h"
#include "lib/base/file.h"
#include "lib/graph/rewrite.h"

#include <jitfuse/program.h>

typedef struct Request Request;
typedef struct Planner Planner;

typedef struct {
    const Target *target;
    const char *passes; // the user's own pipeline, or NULL
    bool fuses;
    const char *constant_inputs; // names between commas, or NULL
    Table *shared_tensors;       // what all programs of the engine have precomputed
    RuleSet rules;               // the user's, as they were when the program was compiled, so that all its plans agree
    PassManager user_passes;
    jit_allocator allocator;
    jit_cancel cancel;
    int64_t max_plans;

    // For debugging. The context's observer is passed to `after_draft` too, which may be NULL.
    PassContext watch;
    void (*after_draft)(void *observer, Arena *scratch, Planner *planner, const Request *request);
    bool labels_steps;
    const char *forcing; // of the scheduler's choices, or NULL
} PlanSettings;

// The digest of a weight's bytes, kept so that they are read only once. TABLE_LOCK guards it.
typedef struct {
    const void *start; // NULL until it is known
    int64_t bytes;
    uint64_t version;
    Digest digest;
} KnownContent;

struct Planner {
    PlanSettings settings;
    const Graph *graph; // after the passes that need no shapes
    int input_count, output_count;
    const jit_port *ports;             // the inputs, then the outputs
    const bool *decides;               // for each input, whether its value decides a shape
    LIST(jit_port) defaults;           // the inputs that are constants here, since they were not replaced
    Map weights;                       // a KnownContent for each of the graph's constants, by its address
    KnownContent **constant_inputs;    // for each input; NULL unless it is constant
    _Atomic(uint64_t) input_version;   // counts the changes to constant inputs
    _Atomic(uint64_t) planned_version; // of the latest plan

    uint64_t own_seed;             // of the random_key ops that name none
    _Atomic(uint64_t) *keys_drawn; // by all of them, in all runs and phases

    KernelCache *kernels;
    Table *fused_graphs, *plans, *precomputed;
    _Atomic(int64_t) graphs_fused, plans_made, last_launches, last_kernels, last_intermediate_bytes;
};

// Copies `source` and runs the passes that need no shapes. The planner and its plans go when `owner` does.
jit_status planner_create(Arena *owner, const Graph *source, const PlanSettings *settings, KernelCache *kernels,
                          Planner **planner, jit_error *error);

// Spares the planner reading a weight to identify it. Only before it makes a plan.
void planner_learn_weight(Planner *planner, Bytes weight, Digest hash);

static inline int port_count(const Planner *planner) { return planner->input_count + planner->output_count; }

// Puts "input 'x': " or "output 'y': " before the error's message, and returns `status`.
jit_status blame_port(const Planner *planner, int port, jit_status status, jit_error *error);
