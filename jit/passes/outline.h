// Copying a sequence out as a graph of its own.
#pragma once

#include "jit/passes/grouping.h"

typedef struct {
    Graph *graph;
    ValueList inputs, outputs; // the grouped graph's values behind its parameters and results
} Outline;

typedef struct {
    const Grouping *grouping;
    Value **copy_of; // by value id; valid if it lies in the graph that is being made
} Outliner;

Outliner outliner_create(const Grouping *grouping);
// The graph goes into `arena`, and the lists into the grouping's.
Outline outline_sequence(const Outliner *outliner, Arena *arena, const Sequence *sequence);
