// Judging a model's results.
#pragma once

#include "tools/model.h"

// Judges each unfused op against the reference on that op's actual inputs, since one ULP can grow without bound along
// a graph, and then `fused` against `unfused`. Tells standard error of the first op that makes a NaN.
jit_status check_runs(Arena *scratch, const Model *model, const Arguments *arguments, const Tensor *inputs,
                      const Run *fused, const Run *unfused, jit_error *error);
// With the tolerances of --rtol and --atol.
jit_status check_output(Arena *arena, const Arguments *arguments, const Run *run, size_t index, const Tensor *expected,
                        jit_error *error);
// Whether any element is not NaN. Without one, agreement shows next to nothing.
bool has_numbers(const Tensor *tensors, size_t count);
