// A graph, copied into the linked structs of <jitfuse/listing.h>.
#pragma once

#include "jit/api/builder.h"

#include <jitfuse/listing.h>

// The listing of the handle's graph, in `arena`. It points at the graph's names, attributes and constants.
const jit_listing *list_graph(Arena *arena, const jit_graph *handle);

Node *listed_node(const jit_operator *op);
