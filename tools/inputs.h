// A model's inputs: read from the files given, and otherwise made up.
#pragma once

#include "tools/model.h"

typedef enum {
    GIVEN_ONLY,
    MADE_UP,     // sensible values: the first of several ranges that gives no error and no NaN
    SHAPES_ONLY, // no data, unless it decides a shape
} Missing;

jit_status gather_inputs(Arena *arena, const Model *model, const Arguments *arguments, Missing missing,
                         Tensor **gathered, jit_error *error);
// The model with the sizes that --dim and the given inputs decide. Other dims stay unknown.
jit_status with_given_sizes(Arena *arena, const Model *model, const Arguments *arguments, Model *sized,
                            jit_error *error);
