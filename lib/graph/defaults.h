// Inputs that have a default. The op default_input stands for one until the graph is compiled. It then becomes either
// its operand, which is usually a constant, or a parameter. So a default that is not replaced costs nothing.
//
// These functions edit a graph in place. Copy it afterwards, so that types are inferred again.
#pragma once

#include "lib/graph/graph.h"

const char *default_name(const Node *node);
// The type of the parameter that would replace it.
Type default_input_type(const Node *node);
Node *find_default(const Graph *graph, const char *name); // NULL if there is none

// Adds a parameter for each of the names, which are separated by commas. A name that is one already is skipped.
jit_status replace_defaults(Graph *graph, const char *names, jit_error *error);
// Makes the remaining defaults final. Returns whether there were any.
bool keep_defaults(Graph *graph);

// Like value_constant, for a reader that builds on the elements. A default among them can then no longer be replaced.
const Tensor *final_constant(Value *value);
