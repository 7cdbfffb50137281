// A pattern that matches whatever computes the same as a small graph: the same ops, attributes and constants.
#pragma once

#include "lib/graph/pattern.h"

// Parameter i is captured in slot i. The pattern points into `model`, and lives in its arena.
jit_status pattern_from_graph(const Graph *model, const Pattern **pattern, jit_error *error);
// Whether the dims that share a name among the model's parameters are known to be equal in the match.
bool named_dims_agree(const Graph *model, const Match *match);
