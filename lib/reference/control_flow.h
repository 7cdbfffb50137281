// Interpreting `if` and `loop`.
#pragma once

#include "lib/graph/control.h"

// As reference_evaluate, with `scratch` for what need not last.
jit_status evaluate_control(Arena *owner, Arena *scratch, const Node *node, const Tensor *inputs, Tensor *outputs,
                            jit_error *error);
