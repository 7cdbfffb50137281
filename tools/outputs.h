// What the command refuses to write: a file whose loss the user cannot have meant, or whose name would mislead.
#pragma once

#include "tools/model.h"

typedef enum { HOLDS_TENSORS, HOLDS_TEXT, HOLDS_PROGRAM } Contents;

// Fails if a path leads to the model, to its weights or to another of the paths, or if its suffix is that of another
// format. Only a tensor may replace an input, which is how a state is stepped in place.
jit_status check_output_paths(Arena *arena, const Model *model, const Arguments *arguments, Strings paths,
                              Contents contents, jit_error *error);
// The part of that which concerns the model and the inputs, for a file whose name the command chose.
jit_status check_replaces_nothing_read(Arena *arena, const Model *model, const Arguments *arguments, const char *path,
                                       jit_error *error);
