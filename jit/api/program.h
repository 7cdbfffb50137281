// The public functions. Those in this folder check their arguments, start a guard, and call down; nothing calls up.
//
//     jit_compile_graph   makes a Planner (jit/plan) for the graph, and a Runner (jit/run) for the planner
//     jit_program_run     Runner -> call -> plan, which a miss makes: passes -> schedule -> kernel cache -> LLVM
//
// A program only ties those parts together, and owns the arena that they live in.
#pragma once

#include "jit/api/engine.h"
#include "jit/api/options.h"
#include "jit/run/phases.h"

struct jit_program {
    Arena *arena; // its references are the program's: the caller's calls hold it
    Planner *planner;
    Runner *runner;
    Phases phases; // if there are several, they do the work, and `planner` only describes the whole
    Debugger debugger;
};

// Whether the graph alone gives all sizes of the first phase.
bool program_is_static(const jit_program *program);
