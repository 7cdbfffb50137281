// Graphs from .jit text, and short descriptions of them to compare with.
#pragma once

#include "lib/graph/graph.h"

// Fails the test on an error. The text may also call `on_host`, a host op whose result is like its first operand.
__attribute__((format(printf, 1, 2))) Graph *graph_from(const char *format, ...);
// The names of the operators in order, an executor's in braces: "{exp add} on_host {sum}".
const char *operators_of(const Graph *graph);
int count_nodes(const Graph *graph, OpCode code);
