// NumPy's .npy files. NumPy has no bf16, so that is stored as ml_dtypes stores it: as two raw bytes, dtype "V2".
#pragma once

#include "lib/base/error.h"
#include "lib/base/file.h"
#include "lib/graph/type.h"

enum { NPY_MAGIC_SIZE = 6 };

// Takes header versions 1 to 3, both byte orders and Fortran order. The tensor is native and row-major, and shares
// `file` where that already is. `name` stands for the file in messages.
jit_status parse_npy(Arena *arena, const char *name, Blob *file, Tensor *tensor, jit_error *error);
jit_status load_npy(Arena *arena, const char *path, Tensor *tensor, jit_error *error); // of weights: see blob_map
bool starts_as_npy(Bytes head);
// For files_write. It points into the tensor.
FileToWrite npy_file(Arena *arena, const char *path, const Tensor *tensor);
