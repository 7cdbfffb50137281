// A node as bytes: its op, the ids of its inputs, and its attributes. Nodes with equal keys compute the same.
#pragma once

#include "lib/graph/graph.h"

void append_node_key(Text *key, const Node *node);
