// The file of a saved program: a graph with its constants, the options that shaped it, and machine code.
//
// The graph is the lasting part. It is spelled in the public names of ops, attributes and dtypes, so every later
// release can read it, and a new op needs no change here. The code serves only the build that wrote it. The layout is
// in docs/saved-programs.md, and saved/layout.h has its structs.
#pragma once

#include "lib/base/digest.h"
#include "lib/base/file.h"
#include "lib/graph/graph.h"

#define SAVED_SUFFIX ".jitfuse"

typedef struct {
    Digest key; // the digest of its description
    const char *symbol;
    Bytes object;
} SavedKernel;

typedef struct {
    Bytes bytes;
    Digest checksum;
} CheckedBlock;

typedef LIST(CheckedBlock) CheckedBlocks;

typedef struct {
    const Graph *graph;
    CheckedBlocks blocks; // the elements of the constants; only reading fills it
    Settings options;     // that loading applies
    Settings needs;       // what the host must give again, such as {"rule", "my-rule"}

    const char *release, *build;

    const char *target;     // NULL, with no kernels, after reading the file of another build
    int64_t cache_bytes[3]; // that the kernels were scheduled for, from the first level to the third
    LIST(SavedKernel) kernels;
} SavedProgram;

// By the first bytes, or by the suffix, so that it is this reader that says what is wrong with a damaged file.
bool is_saved(const char *name, Bytes contents);
bool is_saved_file(Arena *scratch, const char *path);

// Writes the file whole or not at all. It fails for an op that cannot be found by its name.
jit_status saved_write(Arena *scratch, const char *path, const SavedProgram *program, jit_error *error);
// Checks all of `file`, which the result points into. `graph` is program->graph, for a caller that will edit it.
// The code is read only if `build` wrote it.
jit_status saved_read(Arena *arena, Blob *file, const Registry *registry, const char *build, SavedProgram *program,
                      Graph **graph, jit_error *error);
