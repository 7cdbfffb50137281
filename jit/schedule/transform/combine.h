// The machinery that merge.c and join.c share: it finds pairs of groups that could fuse, and matches up their loops.
#pragma once

#include "jit/schedule/nest/scheduler.h"

// Tries to fuse `later` into `earlier`. Returns NULL on success, or else the reason for refusing.
typedef const char *(*Combiner)(Scheduler *s, Group *earlier, Group *later);

// Calls `combine` on pairs of groups that can be made adjacent without breaking a dependence. It tries producers with
// their consumers first, and then siblings: groups that access the same buffer.
void combine_groups(Scheduler *s, Combiner combine);

// Two accesses to one buffer, each with its nest.
typedef struct {
    const Nest *earlier_nest, *later_nest;
    const Access *earlier, *later;
} AccessPair;

typedef LIST(AccessPair) AccessPairs;

// Returns the dependences: the pairs in which `later` reads a buffer that `earlier` writes. If there are none, returns
// the pair of accesses to a common buffer that involves the most loops, if any.
AccessPairs related_accesses(Arena *arena, const Group *earlier, const Group *later);
static inline bool is_dependence(AccessPair pair) { return pair.earlier->writes && !pair.later->writes; }

// Splits the shared loops of both groups so that the two accesses have loops of matching strides and extents. For
// example, a loop of 32 is split into 4 x 8 to match a partner that has those two loops.
void align_loops(Group *earlier, Group *later, AccessPair pair);
// Returns the shared loop of `later` that has the same extent and stride as `loop` of the earlier nest, or NONE.
int twin_loop(const Group *later, AccessPair pair, int loop);
// Collapses the shared loops again where possible, which undoes the splits that were not needed.
void coalesce_group(Group *group);

// Think of an address as a mixed-radix number. A loop is a digit of it if the loop's index can be read back from the
// address as address / stride % extent, whatever the other loops do. If a loop is the same digit of two accesses,
// different iterations of it touch different elements, so those iterations may run on different threads.
bool is_digit(const Nest *nest, const Access *access, int loop);
