// Arithmetic on the small tensors that compute shapes, done on their dims so that it leaves few guards.
#pragma once

#include "lib/graph/graph.h"

enum { MAX_SIZES = 64 }; // in one tensor

// The result of a primitive that reads sizes, and otherwise only constants, as a new node of its graph. NULL if the
// node is no such primitive, or its result has no form in dims.
Value *fold_sizes(const Node *node);
