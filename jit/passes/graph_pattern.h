// A pattern that matches whatever computes the same as a small graph: the same ops, attributes and constants.
#pragma once

#include "lib/graph/pattern.h"

// Parameter i is captured in slot i. The pattern points into `model`, and lives in its arena.
jit_status pattern_from_graph(const Graph *model, const Pattern **pattern, jit_error *error);
// Whether the model gives this parameter as an attribute, so that it matches that attribute's numbers.
bool captures_attribute(const Value *parameter);
// Sets one argument for each parameter. A captured attribute becomes a constant of `graph`. Returns false if one does
// not fit its parameter.
bool matched_arguments(Graph *graph, const Graph *model, const Match *match, Value **arguments);
// Whether the dims that share a name among the model's parameters are known to be equal in the match.
bool named_dims_agree(const Graph *model, Value *const *arguments);
