// From launches to loaded code, through three caches: the program's, the engine's and the one on disk.
//
// The engine finds code by the digest of a kernel's description, so equal subgraphs of any programs share it. It keeps
// none itself: a program holds the kernels that it has used, and code goes with the last program that has it.
#pragma once

#include "jit/runtime/draft.h"

enum { MAX_KERNELS_KEPT = 4096 }; // by one program, besides those of its plans

// Sets each task's kernel_key.
void identify_kernels(const Draft *draft);
// The first of these tasks with each kernel.
TaskList distinct_kernels(Arena *arena, TaskList tasks);
// "multiply_exp_3fa1c2d97b04e5a8": an identifier that perf and gdb show.
const char *kernel_symbol(Arena *arena, const Task *task);

// Sets each task's function, which stays loaded while `holder` lives. Missing kernels are compiled in parallel.
jit_status load_kernels(const Draft *draft, TaskList tasks, const Team *team, Arena *holder, jit_error *error);
