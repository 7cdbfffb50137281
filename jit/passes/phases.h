// A plan needs every size before it runs. So a size that depends on data ends a plan: the graph is cut into *phases*,
// and the tensor that holds the size is a result of one phase and an input of a later one. There it decides a shape as
// any input may, and nothing below this point knows of phases.
//
// An `if` or a `loop` with such a size inside it cannot be a step of any plan. It is *driven* between two phases: its
// bodies are programs of their own, which the runner calls.
//
// The tensors that pass between phases are numbered in the order of their making: a phase's results, then the outputs
// of each operator that is driven after it, then the next phase's results.
#pragma once

#include "lib/graph/graph.h"

enum { MAX_PHASES = 1024 };

typedef struct {
    const Node *node;
    Graph *bodies[2];                 // with the node's constant operands inside them
    int first_operand, operand_count; // the others: results of the phase, which nothing else reads
} DrivenControl;

// A graph that takes all of the whole graph's inputs, and then some tensors from earlier phases. The last phase's
// results are the whole graph's.
typedef struct {
    Graph *graph;
    LIST(int) reads; // the number of each further input
    LIST(DrivenControl) driven;
    const Origin *cause; // the first op that could not be in an earlier phase; NULL in the first
} PhaseGraph;

typedef LIST(PhaseGraph) PhaseGraphs;

// Gives none if no size depends on data. An error in copying is left in the graph that was being made.
jit_status cut_into_phases(Arena *arena, const Graph *graph, PhaseGraphs *phases, jit_error *error);
