// One binding of a program to shapes, strides and aliasing, with its scratch and its way to run in parallel.
// Running it allocates nothing, looks nothing up and, on one thread, takes no lock.
//
// Owner: the caller; it keeps its program alive. Threads: one at a time, except in jit_call_run_part.
#ifndef JITFUSE_CALL_H
#define JITFUSE_CALL_H

#include <jitfuse/options.h>

// Refuses a program in which a size depends on data, and names the op.
JIT_API jit_status jit_call_create(jit_program *program, jit_call **call, jit_error *error);
JIT_API void jit_call_destroy(jit_call *call);

// Binds the call, or binds it anew, and compiles what that needs. The rules are those of jit_program_run, but a tensor
// may have NULL data, unless its value decides a shape or it is a constant input: it then overlaps nothing. A failure
// leaves the call unbound.
JIT_API jit_status jit_call_bind(jit_call *call, const jit_tensor *inputs, size_t input_count,
                                 const jit_tensor *outputs, size_t output_count, jit_error *error);

// Takes one data pointer for each input and output; NULL in place of an array keeps the last ones. It is an error if a
// constant input or a value that decides a shape has changed, or if the pointers overlap in a new way that needs a
// copy: bind again.
JIT_API jit_status jit_call_run(jit_call *call, const void *const *inputs, void *const *outputs, jit_error *error);

// In place of the threads that the program was compiled with. If there is no memory for their scratch, the call is
// left unbound.
JIT_API jit_status jit_call_set_threads(jit_call *call, const jit_threads *threads, jit_error *error);

// The bytes that the present binding and threads need for intermediates and scratch; 0 while unbound.
JIT_API size_t jit_call_scratch_size(const jit_call *call);
// From now on the call works in this block, of any alignment, and allocates none. It keeps nothing there between runs.
// A block that is too small is an error here, or at the run if a later binding outgrows it. To learn the size with
// nothing allocated, give an empty block before binding.
JIT_API jit_status jit_call_set_scratch(jit_call *call, void *block, size_t size, jit_error *error);

// For a host whose threads are already running. One thread calls jit_call_begin, whose pointers are those of
// jit_call_run. Then, for each step in order, every part below `part_count` runs once, on any thread, and all return
// before the next step starts. `part_count` is at most the call's number of threads. A run may be given up whenever
// no part is running.
JIT_API jit_status jit_call_begin(jit_call *call, const void *const *inputs, void *const *outputs, size_t *step_count,
                                  jit_error *error);
JIT_API jit_status jit_call_run_part(jit_call *call, size_t step, size_t part, size_t part_count, jit_error *error);

#endif
