// Models, programs and tensor files, as the subcommands use them. An arena owns every handle.
#pragma once

#include "jit/api/builder.h"
#include "lib/base/file.h"
#include "tools/command.h"

#include <jitfuse/jitfuse.h>

typedef struct {
    const char *path;
    jit_graph *handle;
    Graph *graph; // the handle's
} Model;

// A program bound to inputs, with outputs made for them.
typedef struct {
    jit_program *program;
    size_t input_count, output_count;
    jit_tensor *inputs, *outputs;
    Tensor *results; // the same memory as `outputs`
} Run;

Model own_model(Arena *arena, const char *path, jit_graph *handle);
// With an input for each default that the command line replaces.
jit_status load_model_for(Arena *arena, const char *path, const Arguments *arguments, Model *model, jit_error *error);
// A copy that may be edited. `input_types`, unless it is NULL, replaces the declared ones. Errors stay in its graph.
Model copy_model(Arena *arena, const Model *model, const Type *input_types);
// With the command's settings and then `extra`, whose name may be NULL. With a NULL value, it drops that setting.
jit_status make_options(Arena *arena, const Arguments *arguments, Pair extra, jit_options **options, jit_error *error);
jit_status compile_with(Arena *arena, const Model *model, const jit_options *options, jit_program **program,
                        jit_error *error);
jit_status compile_model(Arena *arena, const Model *model, const Arguments *arguments, Pair extra,
                         jit_program **program, jit_error *error);

jit_tensor *as_public(Arena *arena, const Tensor *tensors, size_t count);
jit_status run_program(Arena *arena, jit_program *program, const Tensor *inputs, Run *run, jit_error *error);
jit_status compile_and_run(Arena *arena, const Model *model, const Arguments *arguments, Pair extra,
                           const Tensor *inputs, Run *run, jit_error *error);
static inline const char *output_name(const Run *run, size_t index) {
    return jit_program_output(run->program, index)->name;
}

jit_status load_tensor(Arena *arena, const char *path, Tensor *tensor, jit_error *error);
FileToWrite tensor_file(Arena *arena, const char *path, const char *name, const Tensor *tensor);
