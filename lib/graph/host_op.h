// Operators that the host runs: their row of the op table, their inference, and calling them.
#pragma once

#include "lib/graph/graph.h"

#include <jitfuse/engine.h>

typedef struct HostOp HostOp;

// Checks and copies the definition. Its declared outputs may use the named dims of `graph`, which may be NULL.
jit_status host_op_create(Arena *arena, const jit_host_op *definition, const Graph *graph, const Op **op,
                          jit_error *error);

bool host_op_takes_strides(const HostOp *host);

// `tensors` are the inputs and then the outputs.
jit_status host_op_run(const HostOp *host, const Origin *origin, const jit_tensor *tensors, int input_count,
                       jit_error *error);
