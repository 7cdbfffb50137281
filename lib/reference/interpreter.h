// The scalar interpreter: the oracle for tests and `jitfuse check`, and the constant folder. It is plain rather than
// fast, and computes in more precision than kernels do wherever the numerics leave a choice.
//
// Tensors are row-major. An input's blob may be NULL. Outputs are made in `owner`, and share no memory with inputs.
#pragma once

#include "lib/graph/graph.h"

// Evaluates an operator of any class but OPAQUE on node->input_count tensors, and fills node->output_count. Its shapes
// may be unknown and its attributes late.
jit_status reference_evaluate(Arena *owner, const Node *node, const Tensor *inputs, Tensor *outputs, jit_error *error);

// Sees each operator of a graph, in order, just after it ran; an executor or a composite counts as one. The tensors
// live only during the call, unless their blobs are held. A status other than JIT_OK ends the run.
typedef struct {
    jit_status (*see)(void *context, const Node *node, const Tensor *inputs, const Tensor *outputs, jit_error *error);
    void *context;
} Observer;

// Runs a graph on one tensor for each parameter, and fills one for each result. `observer` may be NULL.
// Each op checks what it is given; graph_check_inputs holds the inputs against their declarations.
jit_status reference_run(Arena *owner, const Graph *graph, const Tensor *inputs, Tensor *outputs,
                         const Observer *observer, jit_error *error);
