#pragma once
#include "lib/graph/infer/infer.h"
typedef void Expand(Graph *graph, const Node *node, Value **results);
Infer infer_shape, infer_size;
Expand expand_shape, expand_size;
