// What a jit_program is.
#pragma once

#include "jit/runtime/engine.h"
#include "jit/runtime/options.h"
#include "jit/runtime/team.h"
#include "lib/base/map.h"
#include "lib/graph/graph.h"

#include <jitfuse/program.h>

enum { MAX_IDLE_CALLS = 64, MAX_PREPARED_SIZES = 1 << 20 };

struct jit_program {
    Arena *arena; // its references are the program's: the caller's calls hold it
    jit_engine *engine;
    jit_options options;
    Team team;
    RuleSet rules; // the user's, as they were when it was compiled, so that all its plans agree
    int number;    // among the programs of this process, for the names of dumped files

    const Graph *source; // as it was given
    const Graph *graph;  // after the passes that need no shapes
    int input_count, output_count;
    const jit_port *ports; // the inputs, then the outputs
    const bool *decides;   // for each input, whether its value decides a shape
    Map weights;           // the data addresses of the graph's constants, which no other data can have meanwhile

    Table *plans, *kernels, *precomputed;
    struct Profile *profile;                        // NULL unless it is asked for
    _Atomic(jit_call *) idle_calls[MAX_IDLE_CALLS]; // for jit_program_run, each still bound as it last ran
    atomic_bool runs_large;                         // whether the last such run needed a large block

    _Atomic(int64_t) plans_made, kernels_compiled, kernels_from_disk, files_dumped;
    _Atomic(int64_t) last_launches, last_kernels, last_intermediate_bytes;
};

static inline int port_count(const jit_program *program) { return program->input_count + program->output_count; }

// Puts "input 'x': " or "output 'y': " before the error's message, and returns `status`.
jit_status blame_port(const jit_program *program, int port, jit_status status, jit_error *error);

// Tensor memory, from the host's allocator if there is one. It is aligned to a cache line.
jit_status tensor_memory_allocate(const jit_program *program, int64_t bytes, char **memory, jit_error *error);
void tensor_memory_release(const jit_program *program, char *memory); // accepts NULL
