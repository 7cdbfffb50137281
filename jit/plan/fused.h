// The graph after the passes, with symbolic dims. One serves every request that passes its guards, so a new size runs
// no pass. Guards hold exactly where the passes would have made the same graph, so no result depends on which request
// came first.
#pragma once

#include "jit/plan/request.h"

typedef LIST(const Origin *) OriginList;

typedef struct {
    int twin;           // the index of the first executor whose body is equal, but for names and origins
    OriginList origins; // in the order in which its body meets them, so those of twins correspond
} ExecutorNotes;

// Immutable, and shared between threads.
typedef struct {
    const Graph *graph;
    LIST(ExecutorNotes) executors; // in the graph's order, and then likewise for each body of its control flow
} FusedGraph;

// The pipeline that the options ask for.
const char *planner_pipeline(const Planner *planner);

// Finds or makes the fused graph for the request. It stays valid while `holder` lives.
jit_status fused_graph_for(Arena *holder, Planner *planner, const Request *request, const FusedGraph **fused,
                           jit_error *error);

// The two halves of making one, for dumps. The first specializes the planner's graph and runs the pipeline. The second
// does what a user's pipeline has left undone, seals the symbols and finds the twins.
jit_status run_passes_for(Arena *arena, const Planner *planner, const Request *request, const char *pipeline,
                          PassContext *passes, Graph **graph, jit_error *error);
jit_status finish_fusing(const Planner *planner, Graph *graph, PassContext *passes, const FusedGraph **fused,
                         jit_error *error);

// The values of the graph's dims, for dim_evaluate, in a request that passes its guards.
const int64_t *dim_values_for(Arena *arena, const FusedGraph *fused, const Request *request);
