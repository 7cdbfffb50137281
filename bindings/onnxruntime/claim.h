// Choosing the nodes that jitfuse runs.
#pragma once

#include "scope.h"

// Tells `support` of each group of nodes to fuse, and `logger`, verbosely, why each other node is left.
OrtStatus *claim_nodes(const OrtGraph *graph, OrtEpGraphSupportInfo *support, const OrtLogger *logger);
