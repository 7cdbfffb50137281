// A group of claimed nodes as a jitfuse program, which runs on ONNX Runtime's own tensors and threads.
#pragma once

#include "scope.h"

// ONNX Runtime's threads, for the options that regions are compiled with.
jit_threads intra_op_threads(void);

// `graph` has the nodes that `fused` replaces. If it sets *region, that must be destroyed, even after a failure.
OrtStatus *region_compile(const OrtGraph *graph, const OrtNode *fused, const jit_options *options,
                          OrtNodeComputeInfo **region);
void region_destroy(OrtNodeComputeInfo *region);
