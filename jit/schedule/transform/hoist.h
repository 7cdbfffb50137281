// Splits work off a nest, into nests that pass it through temporaries.
#pragma once

#include "jit/schedule/nest/scheduler.h"

// Marks the expressions that an outer loop would repeat. All of them depend on the same set of loops, which is not one
// of the `count` in `refused`. Returns that set, or 0 if there are none.
uint64_t find_redone_work(const Nest *nest, const uint64_t *refused, int count, bool *is_chosen);
// Returns an earlier nest over `loops` that stores the chosen expressions in temporaries, and makes `nest` load them.
Nest *hoist(Scheduler *s, Nest *nest, const bool *is_chosen, uint64_t loops);
// Makes a store write a temporary that is contiguous along the vector loop, and returns a later nest that copies it to
// where it belongs.
Nest *defer_store(Scheduler *s, Nest *nest, const Expr *store);
// Makes the nest keep a total for each iteration of `loops`, which it then no longer reduces. Returns a later nest that
// reduces those totals into the original destinations.
Nest *defer_totals(Scheduler *s, Nest *nest, uint64_t loops);
