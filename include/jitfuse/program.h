// A compiled graph, with its constants and a plan for each set of shapes and strides that it has lately seen.
//
// Owner: the caller; it needs neither the graph nor the options that it came from. Threads: any, all at once.
#ifndef JITFUSE_PROGRAM_H
#define JITFUSE_PROGRAM_H

#include <jitfuse/types.h>

// Does all that can be done without the inputs, which for a graph of static shapes is everything.
JIT_API jit_status jit_compile_graph(const jit_graph *graph, const jit_options *options, jit_program **program,
                                     jit_error *error);
JIT_API void jit_program_destroy(jit_program *program);

// Tensors come in the graph's order, in any layout. An output may be an input, and may overlap inputs in any other way
// at the cost of a copy; outputs that overlap each other are an error. Bad arguments leave the outputs untouched.
JIT_API jit_status jit_program_run(jit_program *program, const jit_tensor *inputs, size_t input_count,
                                   const jit_tensor *outputs, size_t output_count, jit_error *error);

// Gives the outputs their memory. They arrive with their dtypes and shapes, which last until the run returns. It sets
// `data` of each, and `strides` where it wants another layout than row-major. Any status but JIT_OK ends the run.
typedef jit_status (*jit_output_provider)(void *context, jit_tensor *outputs, size_t output_count);

// Runs, and calls the provider once, on this thread, as soon as the outputs' shapes are known. This is the way to run a
// graph whose sizes depend on data. The memory stays the caller's, also if the run then fails.
JIT_API jit_status jit_program_run_with_provider(jit_program *program, const jit_tensor *inputs, size_t input_count,
                                                 jit_output_provider provider, void *context, jit_error *error);

// An input or output as the graph declares it. The program owns it, and later versions may add fields at the end.
typedef struct jit_port {
    const char *name;
    jit_spec spec;                       // a dim that is unknown, with a name or without, is JIT_DYNAMIC
    const char *dim_names[JIT_MAX_RANK]; // NULL where a dim has none
} jit_port;

JIT_API size_t jit_program_input_count(const jit_program *program);
JIT_API size_t jit_program_output_count(const jit_program *program);
JIT_API const jit_port *jit_program_input(const jit_program *program, size_t index); // NULL past the end
JIT_API const jit_port *jit_program_output(const jit_program *program, size_t index);

// The inputs that have a default, such as an ONNX initializer that is also an input. To this program they are
// constants. To replace some, compile the graph again with the option replace_defaults. The two programs share their
// kernels and the packed copies of all other weights.
JIT_API size_t jit_program_default_count(const jit_program *program);
JIT_API const jit_port *jit_program_default(const jit_program *program, size_t index);

// What the model says of itself, entry by entry; both give NULL past the end, and the program owns the text. An ONNX
// model has its metadata_props, and those that it sets of "onnx:producer_name", "onnx:domain", "onnx:description",
// "onnx:graph_name", "onnx:graph_description" and "onnx:version". "onnx:shape:NAME" is the shape that it declares for
// an output, with a line for each dim, which nothing checks.
JIT_API const char *jit_program_metadata_key(const jit_program *program, size_t index);
JIT_API const char *jit_program_metadata_value(const jit_program *program, size_t index);

// Work on an input that the option constant_inputs names, such as packing it, is done once for each address that it
// has. Call this after you write to such an input, or reuse its memory, and before the next run. A jit_call must then
// be bound again.
JIT_API void jit_program_inputs_changed(jit_program *program);

// The outputs that these inputs give. Here and in dumps, `data` may be NULL unless the input's value decides a shape.
// If a size depends on data, this needs all the data, and runs as much of the graph as it takes to find that size.
JIT_API jit_status jit_program_output_specs(jit_program *program, const jit_tensor *inputs, size_t input_count,
                                            jit_spec *outputs, size_t output_count, jit_error *error);

typedef struct jit_dim_range {
    const char *name;
    int64_t low, high; // both included
} jit_dim_range;

// Compiles ahead for row-major tensors, for every combination of sizes of the named dims (at most 2^20), so that no
// such run compiles anything. If a size depends on data, it covers only the work before that size is known.
JIT_API jit_status jit_program_prepare(jit_program *program, const jit_dim_range *ranges, size_t range_count,
                                       jit_error *error);
// The same for tensors like these, such as the first rows of a larger cache. Each keeps its strides, or stays row-major
// if it has none. An input keeps its size in any dim that no range names, and the outputs' sizes are not read. `data`
// may be NULL, as in dumps.
JIT_API jit_status jit_program_prepare_like(jit_program *program, const jit_dim_range *ranges, size_t range_count,
                                            const jit_tensor *inputs, size_t input_count, const jit_tensor *outputs,
                                            size_t output_count, jit_error *error);

// Writes one file, whole or not at all: the graph, its constants, and the code of all that has been compiled, prepared
// or run so far. The user's own ops must have been applied by name, and the engine that loads the file needs them too.
JIT_API jit_status jit_program_save(jit_program *program, const char *path, jit_error *error);
// The file holds machine code, so trust it as you would a shared library. It is not needed afterwards, except with the
// option map_file. Code that it lacks, or that is for another CPU or release, is compiled from its graph; in
// libjitfuse_runtime that is an error.
JIT_API jit_status jit_program_load(const char *path, const jit_options *options, jit_program **program,
                                    jit_error *error);

// Describes the program for these inputs and row-major outputs, or with no inputs for the shapes that it declares.
//
//   graph    the graph as given, in .jit text       llvm     each kernel's LLVM IR
//   fused    the graph after fusion, in .jit text   asm      each kernel's assembly
//   dot      the fused graph for Graphviz           explain  what fused, what did not and why, and the bytes saved
//   plan     the steps, buffers and kernels         nests    the loop nests after each scheduler step, or "nests:STEP"
//
// With the option "profile", the runs so far: "profile" has the costliest ops and the time per kernel, and "trace" is a
// Chrome trace. Release the text with jit_string_destroy.
JIT_API jit_status jit_program_dump(jit_program *program, const char *stage, const jit_tensor *inputs,
                                    size_t input_count, char **text, jit_error *error);
JIT_API void jit_string_destroy(char *text);

// Returns -1 for any name but these.
//
//   of the graph           phases (1, or more if sizes depend on data; the others are then sums over the phases)
//   so far                 graphs_fused, plans_made, kernels_compiled, kernels_from_disk (cached or saved)
//   now                    plans_cached, precomputed_bytes (packed weights and other results of constants alone)
//   of the plan made last  launches (kernel calls in a run), kernels (distinct ones), intermediate_bytes
JIT_API int64_t jit_program_counter(jit_program *program, const char *name);

#endif
