// Runs a program. This folder is the path that every call takes, so its overhead is counted in nanoseconds.
//
// A *call* binds a plan to one caller's pointers, threads and working memory. binding.c does the slow part once: it
// finds the plan, decides which inputs must be copied because an output overlaps them, and sizes the block. call.c then
// runs the plan's steps in order, and allocates nothing. jit_program_run borrows one of the program's idle calls
// (idle_calls.c). That call is still bound from its last run, so repeating the same shapes needs no look-up and no
// lock.
#pragma once

#include "jit/plan/planner.h"
#include "jit/run/profile.h"

enum { MAX_IDLE_CALLS = 64 };

// What all calls of one program share.
typedef struct {
    Planner *planner;
    Team team;
    Profile *profile; // NULL unless it is asked for
    _Atomic(jit_call *) idle_calls[MAX_IDLE_CALLS];
    atomic_bool runs_large; // whether the last run on an idle call needed a large block
} Runner;

Runner *runner_create(Arena *owner, Planner *planner, Team team, Profile *profile);

jit_status runner_run(Runner *runner, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                      size_t output_count, jit_error *error);
// `outputs` has room for each output.
jit_status runner_output_specs(Runner *runner, const jit_tensor *inputs, size_t input_count, jit_spec *outputs,
                               jit_error *error);
