// What merging nests and joining groups have in common: finding partners, and finding which of their loops are the
// same.
#pragma once

#include "jit/schedule/nest/scheduler.h"

// Makes `earlier` do the work of `later` too and returns NULL, or returns why not.
typedef const char *(*Combiner)(Scheduler *s, Group *earlier, Group *later);

// Offers `combine` each pair of groups that can become neighbours: first producers and their consumers, then groups
// that touch the same buffer.
void combine_groups(Scheduler *s, Combiner combine);

// Two accesses to one buffer, each with its nest.
typedef struct {
    const Nest *earlier_nest, *later_nest;
    const Access *earlier, *later;
} AccessPair;

typedef LIST(AccessPair) AccessPairs;

// The pairs in which `later` reads what `earlier` writes. If there are none, the one pair that says most about their
// loops.
AccessPairs related_accesses(Arena *arena, const Group *earlier, const Group *later);
static inline bool is_dependence(AccessPair pair) { return pair.earlier->writes && !pair.later->writes; }

// Splits the shared loops of both groups until the pair's accesses step through the buffer by the same digits.
void align_loops(Group *earlier, Group *later, AccessPair pair);
// The shared loop of `later` that steps through the buffer as this loop of the earlier nest does, or NONE.
int twin_loop(const Group *later, AccessPair pair, int loop);
// Undoes whatever splits turned out not to be needed.
void coalesce_group(Group *group);

// Whether the loop's index is one digit of the address, so that all its other loops stay within what that index
// selects. Accesses for which a loop is the same digit touch different elements in different iterations of it.
bool is_digit(const Nest *nest, const Access *access, int loop);
