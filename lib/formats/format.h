// Tells the two formats of a model apart by their first bytes, so that a file may have any name.
#pragma once

#include "lib/base/file.h"

// Whether these bytes, a whole model or its start, are to be read as ONNX and not as .jit text. The name matters only
// when they look like neither, where it chooses the reader that will say what is wrong with them.
bool is_onnx(const char *name, Bytes contents);
bool is_onnx_file(Arena *scratch, const char *path);

// Refuses what is often taken for a model, such as a PyTorch checkpoint, and says what it is.
jit_status refuse_other_formats(const char *name, Bytes contents, jit_error *error);
jit_status refuse_other_files(Arena *scratch, const char *path, jit_error *error);
