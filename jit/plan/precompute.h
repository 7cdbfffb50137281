// Launches that read only constants run once, when a plan is made, and all plans of the engine's programs share their
// results. That is how large constant subgraphs are folded and how weights are packed for matrix products.
#pragma once

#include "jit/plan/draft.h"

// Looks up the results that the program already has, and gives `plan` a reference to them. Marks the tasks that must
// run now.
void precompute_find(Draft *draft, Arena *plan);
// Runs the marked tasks, whose kernels must be loaded. Adds the size of the results that `plan` keeps to `*bytes`.
jit_status precompute_run(Draft *draft, const Team *team, Arena *plan, int64_t *bytes, jit_error *error);
