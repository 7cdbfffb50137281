// How a graph is compiled and run. Wherever options are asked for, NULL means the defaults.
//
// Owner: the caller; a program keeps a copy. Threads: one while they change.
#ifndef JITFUSE_OPTIONS_H
#define JITFUSE_OPTIONS_H

#include <jitfuse/types.h>

JIT_API jit_options *jit_options_create(void); // NULL when memory has run out
JIT_API void jit_options_destroy(jit_options *options);

// An unknown name or a bad value changes nothing, and the error says what is accepted.
//
//   threads      at most this many, up to 256; 1 starts none. Default, or 0: the cores that affinity and quotas allow
//   fuse         on (default), or off for one kernel per op that the user wrote
//   target       host (default), or a named CPU level such as x86-64-v3; one that the host lacks can only be dumped
//                or saved. If $JITFUSE_TARGET is set, host stands for that
//   outputs      names of any values, separated by commas, in place of the graph's outputs
//   passes       in place of the usual ones (docs/passes.md), such as decompose,fixpoint(simplify,cse,dce),fuse
//   cache_dir    a folder that keeps kernels between processes. Default: $JITFUSE_CACHE_DIR. Empty for none
//   cache_bytes  the most that this folder may hold. Default: 64 MiB
//   max_plans    how many plans a program remembers. Default: 256
//   profile      off (default), or on to time every step for the dumps "profile" and "trace"
//   map_file     off (default), or on for jit_program_load to use the file in place of a private copy. Writing to the
//                file then gives wrong results or a crash, as with a shared library; renaming or deleting it is safe
//
// These take names that are separated by commas.
//
//   replace_defaults  inputs that have a default, and that this program takes all the same, after the graph's others
//   constant_inputs   inputs that the program may treat as weights: see jit_program_inputs_changed
JIT_API jit_status jit_options_set(jit_options *options, const char *name, const char *value, jit_error *error);

// By default a program belongs to the engine of its graph.
JIT_API jit_status jit_options_set_engine(jit_options *options, jit_engine *engine, jit_error *error);

// The host's threads, in place of our pool and of the option "threads". They compile kernels too. Here and
// below, `context` must stay valid until the programs and calls that use it are destroyed.
typedef struct jit_threads {
    size_t size;
    void *context;
    size_t count; // work is cut into at most this many parts, and never more than 256
    // Calls task(argument, i) once for each i below `count`, in any order on any threads, and returns when all have.
    // NULL if the host deals out the parts itself, with jit_call_run_part.
    void (*parallel_for)(void *context, void (*task)(void *argument, size_t index), void *argument, size_t count);
} jit_threads;
JIT_API jit_status jit_options_set_threads(jit_options *options, const jit_threads *threads, jit_error *error);

// The host's allocator, for intermediates, scratch and precomputed tensors. Any thread may call it.
typedef struct jit_allocator {
    size_t size;
    void *context;
    void *(*allocate)(void *context, size_t bytes, size_t alignment); // NULL on failure
    void (*release)(void *context, void *memory);
} jit_allocator;
JIT_API jit_status jit_options_set_allocator(jit_options *options, const jit_allocator *allocator, jit_error *error);

// A way to stop long work. While a program compiles, plans or runs, `requested` is called about 20 times a second, on
// the thread that called jitfuse and with no lock held; a short run never calls it. If it returns anything but 0, the
// function returns JIT_ERR_CANCELLED, outputs may be partly written, and all handles stay usable.
typedef struct jit_cancel {
    size_t size;
    void *context;
    int32_t (*requested)(void *context);
} jit_cancel;
JIT_API jit_status jit_options_set_cancel(jit_options *options, const jit_cancel *cancel, jit_error *error);

#endif
