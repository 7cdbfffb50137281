// A listing is a read-only picture of a graph, before or after fusion: its operators, and the values that join them.
//
// Owner: the caller; later changes to the graph do not show in it. Threads: any.
// The listing owns everything that it points to. Later versions may add fields at the end of these structs, so never
// copy one. They may also add ops, and decompose and fuse differently.
#ifndef JITFUSE_LISTING_H
#define JITFUSE_LISTING_H

#include <jitfuse/graph.h>

typedef struct jit_listing jit_listing;
typedef struct jit_operator jit_operator;

// A value that an operator makes. jit_result_dim gives its shape.
typedef struct jit_result {
    const char *name; // the user's; may be NULL
    jit_id id;        // JIT_NONE unless the graph was built by calls or is the one that a pass edits
    jit_dtype dtype;
    int32_t rank;     // may be JIT_DYNAMIC
    const void *data; // a constant's row-major elements, perhaps misaligned; otherwise NULL
    const jit_operator *producer;
    const jit_operator *const *users; // in the graph's order, once for each input that reads this value
    size_t user_count;
} jit_result;

struct jit_operator {
    // A name from docs/ops.md, or of the user's own op, or "parameter", "constant", "executor", "if", "loop",
    // "gradient" or "result". The last reads one output of the graph.
    const char *op;
    const char *name;      // of the output, for a "result"; otherwise as in messages; may be NULL
    const char *source_op; // the op that the user wrote, from which this one was made
    const jit_listing *listing;
    size_t index; // in listing->operators

    // The operands, and then a value for each attribute of the kind JIT_ATTR_VALUE.
    const jit_result *const *inputs;
    size_t input_count, operand_count;
    const jit_result *const *results;
    size_t result_count;
    const jit_attr *attrs; // defaults too, in the form that jit_graph_apply takes
    size_t attr_count;

    // The graphs that it owns. An executor has one, whose parameters and results stand for its own inputs and results.
    // A loop or a gradient has one too, and an "if" two: see docs/control-flow.md.
    const jit_listing *const *bodies;
    size_t body_count;
    // In a program's listing, the symbols of the kernels that an executor calls, in order.
    const char *const *kernels;
    size_t kernel_count;
};

struct jit_listing {
    const char *name;
    const jit_operator *const *operators; // each comes after the producers of its inputs
    size_t operator_count;
};

// The graph as it was built or read.
JIT_API jit_status jit_listing_from_graph(const jit_graph *graph, jit_listing **listing, jit_error *error);
// The graph after fusion, for these inputs or, with none, for the shapes that it declares. Nothing is compiled or run.
JIT_API jit_status jit_listing_from_program(jit_program *program, const jit_tensor *inputs, size_t input_count,
                                            jit_listing **listing, jit_error *error);
JIT_API void jit_listing_destroy(jit_listing *listing);

// One dim; `axis` may count from the end. `size` is JIT_DYNAMIC if it is unknown, and `symbol` is then the text that
// stands for it, or NULL. That is a dim's name; later versions may give a formula. Either pointer may be NULL.
JIT_API jit_status jit_result_dim(const jit_result *result, int32_t axis, int64_t *size, const char **symbol,
                                  jit_error *error);

// The stage "llvm" or "asm" of the kernels of one executor in a program's listing, as one module.
// Release the text with jit_string_destroy.
JIT_API jit_status jit_operator_dump(const jit_operator *executor, const char *stage, char **text, jit_error *error);

#endif
