// The passes' work on the bodies of `if` and `loop`, in a specialized graph.
#pragma once

#include "lib/graph/pass.h"

// Moves the work that is the same in every turn in front of its loop, from the innermost loop outwards.
void hoist_out_of_loops(Graph *graph);

// Runs the pipeline on the graph, and then on a copy of each body, as if that were a graph of its own.
jit_status run_pipeline_throughout(const char *pipeline, Graph *graph, PassContext *context, jit_error *error);
