// A picture of a graph in Graphviz's dot language, with each executor drawn as a cluster around its body.
#pragma once

#include "lib/base/text.h"
#include "lib/graph/graph.h"

void print_graphviz(Text *text, const Graph *graph);
