// Launches that read only constants run once, when a plan is made, and all plans of the program share their results.
// That is how large constant subgraphs are folded and how weights are packed for matrix products.
#pragma once

#include "jit/plan/draft.h"

// Finds the results that the program has already, which `plan` then holds, and marks the tasks that must run now.
void precompute_find(Draft *draft, Arena *plan);
// Runs those, whose kernels are loaded by now. Adds the size of the results that `plan` keeps to `*bytes`.
jit_status precompute_run(Draft *draft, const Team *team, Arena *plan, int64_t *bytes, jit_error *error);
