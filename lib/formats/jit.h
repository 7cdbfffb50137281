// The .jit text format, a subset of Python: see docs/text-format.md.
//
// Text becomes a syntax tree (jit/syntax.h), which knows nothing of ops or dtypes, and the tree is then lowered to a
// graph. Every error starts with "name:line:column: ".
#pragma once

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/formats/jit/syntax.h"
#include "lib/graph/graph.h"

// ---- Reading. Graphs live in `arena` and keep nothing of the text. `registry` may be NULL.

// The graph of the text's last function. `name` stands for the text in messages, and constants may be loaded from
// within `folder`, unless that is NULL.
jit_status parse_jit_in(Arena *arena, const char *name, const char *folder, const char *text, size_t size,
                        const Registry *registry, Graph **graph, jit_error *error);
static inline jit_status parse_jit(Arena *arena, const char *name, const char *text, size_t size,
                                   const Registry *registry, Graph **graph, jit_error *error) {
    return parse_jit_in(arena, name, NULL, text, size, registry, graph, error);
}
// The same for a file and its own folder.
jit_status load_jit(Arena *arena, const char *path, const Registry *registry, Graph **graph, jit_error *error);

// The graph of any one function of a parsed module. A parameter without a type takes it from `types`, which has an
// entry for every parameter, or is NULL.
jit_status lower_function(Arena *arena, const SourceFile *module, const Function *function, const Type *types,
                          const Registry *registry, Graph **graph, jit_error *error);
// Adds a function's operators to `graph`, on one argument for each parameter, and appends what it returns to
// `results`, in the graph's arena. Errors are left in the graph.
jit_status inline_function(Graph *graph, const SourceFile *module, const Function *function, Value *const *arguments,
                           ValueList *results);

// ---- Writing.

// Appends text that parses back to the same graph, except that a constant of over 4,096 elements is elided.
void print_jit(Text *text, const Graph *graph);
// The files that hold the graph with nothing elided: its text at `path`, and large constants as PATH.0.npy and so on.
jit_status print_jit_files(Arena *arena, const char *path, const Graph *graph, FilesToWrite *files, jit_error *error);
