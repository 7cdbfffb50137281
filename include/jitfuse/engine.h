// An engine owns what programs share: the thread pool, loaded kernels, and users' ops and rules.
//
// Owner: the caller; it lives on until its graphs, options and programs are gone too. Threads: any.
// Wherever an engine is asked for, NULL means the shared default one.
#ifndef JITFUSE_ENGINE_H
#define JITFUSE_ENGINE_H

#include <jitfuse/types.h>

JIT_API jit_status jit_engine_create(jit_engine **engine, jit_error *error);
JIT_API void jit_engine_destroy(jit_engine *engine);

// "kernels_loaded" or "precomputed_bytes" (now), "kernels_compiled" or "kernels_from_disk" (so far). Returns -1 for any
// other name.
JIT_API int64_t jit_engine_counter(jit_engine *engine, const char *name);

// An engine refuses an op whose name is taken. Later versions add ops, but none whose name starts with "user_".

// Makes a scalar C function of 1 to 8 arguments, such as double f(double, int32_t), an elementwise op of this engine's
// graphs. Kernels call it directly, from any thread, so it must be pure.
JIT_API jit_status jit_engine_add_scalar_op(jit_engine *engine, const char *name, void (*function)(void),
                                            jit_dtype result, const jit_dtype *arguments, size_t argument_count,
                                            jit_error *error);

typedef enum jit_native_kind {
    JIT_NATIVE_DATA = 1,    // the tensor's data pointer
    JIT_NATIVE_DIM = 2,     // the tensor's size along `axis`, as a `dtype`
    JIT_NATIVE_STRIDE = 3,  // the tensor's stride along `axis`, in elements, as a `dtype`
    JIT_NATIVE_NUMBER = 4,  // `number`, as a `dtype`
    JIT_NATIVE_CONTEXT = 5, // the op's context pointer
} jit_native_kind;

// One argument of a native function. Tensors are numbered: the op's inputs, then its outputs.
typedef struct jit_native_argument {
    jit_native_kind kind;
    jit_dtype dtype;
    int32_t tensor;
    int32_t axis; // may count from the end
    double number;
} jit_native_argument;

// An operator that the host runs itself, between our kernels, on the thread that runs the program. Every application
// runs in every run, in the graph's order, even if nothing uses its outputs. Outputs never overlap inputs.
// It takes one operand or more. A result that decides a shape ends a phase: see docs/control-flow.md.
typedef struct jit_host_op {
    size_t size;
    const char *name;
    void *context; // must stay valid while any graph or program has the op

    // What it makes: give `outputs` or `infer`. Declared dims may be named dims of the graph's inputs.
    // `infer` sees JIT_DYNAMIC dims and ranks while the graph is built, and may answer with them; for each plan it sees
    // sizes and must answer with sizes.
    size_t output_count;
    const jit_spec *outputs;
    jit_status (*infer)(void *context, const jit_spec *inputs, size_t input_count, jit_spec *outputs,
                        size_t output_count, jit_error *error);

    // How it runs: give `run`, or an existing C function with its arguments. A failure becomes the run's error, as
    // JIT_ERR_HOST with what the callback wrote to error->message.
    jit_status (*run)(void *context, const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                      size_t output_count, jit_error *error);
    void (*native)(void);
    const jit_native_argument *arguments;
    size_t argument_count;
    int32_t returns_status; // `native` returns an int that is 0 on success; otherwise it returns void

    int32_t takes_strides; // otherwise every tensor that it sees is row-major, at the cost of a copy if need be
} jit_host_op;

// Lets this engine's graphs, .jit text included, apply the op by its name. See also jit_graph_apply_host.
JIT_API jit_status jit_engine_add_host_op(jit_engine *engine, const jit_host_op *op, jit_error *error);

#endif
