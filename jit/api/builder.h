// What a jit_graph is: a graph, and the values that the caller has ids for.
#pragma once

#include "lib/formats/saved.h"

#include <jitfuse/graph.h>

typedef struct {
    Value *value;
    int result_count; // of its operator, on the first result; the others have the next ids
} KnownValue;

struct jit_graph {
    Arena *arena; // programs hold it, since their graphs share its names, origins and host ops
    Graph *graph;
    jit_engine *engine;
    const SavedProgram *saved; // the options and code of its file, if they are to be used
    uint32_t tag;              // the upper half of each id
    LIST(KnownValue) values;
    int operator_count;
    bool is_lent;          // to a user's pass, so its arena is a draft's and cannot be held or released
    _Atomic(bool) is_body; // of another graph, which holds it; so it may hold no more, or they could hold each other
    bool is_parsed;        // so it has values without ids
};

// A handle with no graph yet, in a new child of `scratch`. Detaching its arena hands it to the caller.
jit_graph *graph_handle_create(Arena *scratch, jit_engine *engine);

// A handle for a user's pass, in the graph's own arena, with an id for every value.
jit_graph *graph_handle_lend(Graph *graph);
// The graph's status, or an error if it is only lent.
jit_status graph_handle_can_be_held(const jit_graph *graph, jit_error *error);

static inline jit_id graph_handle_id(const jit_graph *graph, int index) {
    return (jit_id)graph->tag << 32 | (jit_id)index;
}
// NULL if the id is not one of this graph's.
Value *graph_handle_value(const jit_graph *graph, jit_id id);
// Why it gave NULL, as the end of a sentence: "is JIT_NONE".
const char *why_stray(const jit_graph *graph, jit_id id);
