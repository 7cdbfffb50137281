// A plan needs every size before it runs. So a size that depends on data ends a plan: the graph is cut into *phases*,
// and the tensor that holds the size is a result of one phase and an input of a later one. There it decides a shape as
// any input may, and nothing below this point knows of phases.
#pragma once

#include "lib/graph/graph.h"

// A graph that takes all of the whole graph's inputs, and then some results of earlier phases. The last phase's results
// are the whole graph's.
typedef struct {
    Graph *graph;
    LIST(int) reads;     // for each further input, its number among the results of all phases
    const Origin *cause; // the first op that could not be in an earlier phase; NULL in the first
} PhaseGraph;

typedef LIST(PhaseGraph) PhaseGraphs;

enum { MAX_PHASES = 1024 };

// Gives none if no size depends on data. An error in copying is left in the phase's graph.
jit_status cut_into_phases(Arena *arena, const Graph *graph, PhaseGraphs *phases, jit_error *error);
