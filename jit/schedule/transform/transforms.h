// The steps that rework the nests, in the order that schedule.c takes them.
#pragma once

#include "jit/schedule/nest/scheduler.h"

void merge_nests(Scheduler *s);         // merge.c
bool unroll_short_loops(Scheduler *s);  // unroll.c; returns whether there were any
void vectorize_nests(Scheduler *s);     // hoist.c, with vectorize.c
void join_groups(Scheduler *s);         // join.c
void find_in_place_pairs(Scheduler *s); // in_place.c
void plan_traffic(Scheduler *s);        // traffic.c
void segment_reductions(Scheduler *s);  // segment.c
void tile_groups(Scheduler *s);         // tile.c
