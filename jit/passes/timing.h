// The phase in which each operator runs: see phases.h.
#pragma once

#include "lib/graph/graph.h"

typedef struct {
    int phase;      // of a driven operator: the one that it runs just before
    bool is_early;  // a later phase waits for it; any other is left to the last phase, to fuse with its readers
    bool is_redone; // it follows from shapes and constants, so each phase that reads it has its own copy
    bool is_driven;
} Timing;

typedef struct {
    Timing *of_node;             // by id
    LIST(const Origin *) causes; // one for each phase
} Timetable;

// The graph has no executors.
Timetable make_timetable(Arena *arena, const Graph *graph);
