// Operators that stay with a runtime that partitions: host ops with result types, but no way to run.
#pragma once

#include "lib/graph/graph.h"

// The outputs may use the named dims of `graph`, whose arena gets the op.
jit_status foreign_op_create(Graph *graph, const char *name, const jit_spec *outputs, size_t output_count,
                             const Op **op, jit_error *error);
jit_status refuse_foreign_ops(const Graph *graph, jit_error *error);
