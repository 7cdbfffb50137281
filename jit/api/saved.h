// Between a program and its file (lib/formats/saved.h).
//
// Loading is compiling: the file's graph goes through the passes and the scheduler as any other does, and only where
// the kernel cache would call LLVM does it first look among the file's kernels. Those are found by the digests of their
// descriptions, so the loaded program must be planned as the saved one was: with its options, and for its target.
#pragma once

#include "jit/api/program.h"
#include "lib/formats/saved.h"

// Reads a file as jit_program_load does. The graph carries the file's code to each program that is compiled from it.
jit_status graph_load_with_code(const char *path, const jit_options *options, jit_graph **graph, jit_error *error);

// Completes resolved options from the file, and checks that the host has given again all that cannot be saved.
jit_status adopt_saved_options(const SavedProgram *saved, const RuleSet *rules, jit_options *options, jit_error *error);
// Gives a new program what the file saves it from computing: the kernels, if this build made them for its target, and
// the digests of the weights.
void offer_saved_work(const SavedProgram *saved, jit_program *program);
