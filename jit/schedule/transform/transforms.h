// The transforms rewrite the lowered nests into efficient kernels, without changing what they compute.
//
// At first, each group holds one scalar nest. The transforms fuse nests over the same elements (merge), remove loops
// too short to fill a vector (unroll), read a large matrix in several streams (interleave), choose each nest's vector
// loop (vectorize), and gather nests that can share outer loops into one kernel (join). The remaining ones finish each
// kernel: they find which outputs may overwrite inputs, add prefetches and streaming stores, cut long reductions into
// trees, and size the chunks that threads take. schedule.c runs them in the order below.
#pragma once

#include "jit/schedule/nest/scheduler.h"

void merge_nests(Scheduler *s);         // merge.c
void unroll_short_loops(Scheduler *s);  // unroll.c
void interleave_rows(Scheduler *s);     // interleave.c
void vectorize_nests(Scheduler *s);     // vectorize.c, with hoist.c and shape.c
void join_groups(Scheduler *s);         // join.c
void find_in_place_pairs(Scheduler *s); // in_place.c
void plan_traffic(Scheduler *s);        // traffic.c
void segment_reductions(Scheduler *s);  // segment.c
void tile_groups(Scheduler *s);         // tile.c

// What join.c must foresee of the steps after it.
bool will_share_segments(const Group *group);                              // segment.c
void choose_tiles(const Scheduler *s, const Group *group, int64_t *tiles); // tile.c; 0 stands for no tile
