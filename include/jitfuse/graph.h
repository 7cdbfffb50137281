// A graph of tensor operators, built by calls, or read from .jit text or an ONNX model.
//
// Owner: the caller. Threads: one while it changes; any number may compile it or ask about it at once.
// A graph keeps its first error. After it, every builder does nothing and returns JIT_NONE, so there is no need for a
// check per line: jit_graph_status and jit_compile_graph report it. A NULL graph acts as one that has failed.
#ifndef JITFUSE_GRAPH_H
#define JITFUSE_GRAPH_H

#include <jitfuse/engine.h>

// A value of one graph. It carries that graph's tag, so using it in another is an error.
typedef uint64_t jit_id;
#define JIT_NONE ((jit_id)0)

typedef enum jit_attr_kind {
    JIT_ATTR_INT = 1, // also a bool
    JIT_ATTR_FLOAT = 2,
    JIT_ATTR_INTS = 3,
    JIT_ATTR_FLOATS = 4,
    JIT_ATTR_STRING = 5,
    JIT_ATTR_DTYPE = 6,
    JIT_ATTR_VALUE = 7, // a value of the graph gives the numbers, perhaps only at run time
} jit_attr_kind;

// A named setting of an operator, such as an axis or a shape. ops.h has a constructor for each kind.
typedef struct jit_attr {
    const char *name;
    jit_attr_kind kind;
    int32_t count; // of `ints` or `floats`
    union {
        int64_t i;
        double f;
        const int64_t *ints;
        const float *floats;
        const char *string;
        jit_dtype dtype;
        jit_id value;
    } as;
} jit_attr;

// An empty graph, which may use the ops of the default engine or of `engine`. NULL when memory has run out.
JIT_API jit_graph *jit_graph_create(void);
JIT_API jit_graph *jit_graph_create_in(jit_engine *engine);
JIT_API void jit_graph_destroy(jit_graph *graph);
JIT_API jit_status jit_graph_status(const jit_graph *graph, jit_error *error);

// Reads an ONNX model, .jit text, or the graph of a saved program without its code, whichever the file holds. The graph
// keeps its own copy of the weights, so the files may then be rewritten or deleted. That copy is a nameless file in
// TMPDIR or /var/tmp: see docs/limits.md.
JIT_API jit_status jit_graph_load(jit_engine *engine, const char *path, jit_graph **graph, jit_error *error);
// The same from memory, which is not needed afterwards. `name` stands for the path in messages. An ONNX model may have
// external data only if `name` includes a folder, and text cannot `load` files.
JIT_API jit_status jit_graph_parse(jit_engine *engine, const char *name, const void *data, size_t size,
                                   jit_graph **graph, jit_error *error);
// Writes any graph as .jit text, for jit_graph_load and the jitfuse command. Constants of over 64 elements go beside
// it, as PATH.0.npy and so on. No file is replaced until all have been written. The text calls the user's own ops by
// name, so each must have been applied by name, and the engine that loads the text needs it too.
JIT_API jit_status jit_graph_save(const jit_graph *graph, const char *path, jit_error *error);

// A dim for use in shapes, unknown until run time, but the same wherever its name appears.
JIT_API int64_t jit_graph_dim(jit_graph *graph, const char *name);
// Each dim is a size, JIT_DYNAMIC or a named dim. The rank may be JIT_DYNAMIC too.
JIT_API jit_id jit_graph_input(jit_graph *graph, const char *name, jit_dtype dtype, int32_t rank, const int64_t *shape);
JIT_API void jit_graph_output(jit_graph *graph, const char *name, jit_id value);

// A constant of rank 0, converted as by astype.
JIT_API jit_id jit_graph_scalar(jit_graph *graph, jit_dtype dtype, double value);
JIT_API jit_id jit_graph_constant(jit_graph *graph, const jit_tensor *tensor);
// Copies nothing: the data must be row-major, and stay unchanged until the graph and its programs are destroyed.
JIT_API jit_id jit_graph_borrow_constant(jit_graph *graph, const jit_tensor *tensor);

// Each of these adds an operator and returns its first result. docs/ops.md lists the ops and their attributes.
JIT_API jit_id jit_graph_apply(jit_graph *graph, const char *op, const jit_id *operands, size_t operand_count,
                               const jit_attr *attrs, size_t attr_count);
JIT_API jit_id jit_graph_apply_host(jit_graph *graph, const jit_host_op *op, const jit_id *operands,
                                    size_t operand_count);
// One node of ONNX's default domain, with ONNX's attributes. JIT_NONE is an omitted input, and a tensor attribute is a
// JIT_ATTR_VALUE that holds a constant.
JIT_API jit_id jit_graph_apply_onnx(jit_graph *graph, const char *op_type, int32_t opset, const jit_id *inputs,
                                    size_t input_count, const jit_attr *attrs, size_t attr_count, size_t output_count);

// Control flow: see docs/control-flow.md. A body is another graph of the same engine, and is copied. Its inputs stand
// for the operands, of which they fix only the dtypes. It needs at least one output.
//
// The outputs of `then` if the condition, one bool, holds, and else those of `otherwise`.
JIT_API jit_id jit_graph_if(jit_graph *graph, jit_id condition, const jit_graph *then, const jit_graph *otherwise,
                            const jit_id *operands, size_t operand_count);
// Runs `body` on an i64 index and the operands, `count` times. Its first outputs replace the first operands in the next
// turn. The attribute "stacked" counts the last outputs, which are stacked over all turns instead. With "conditional",
// the loop also ends once its first operand, one bool, is false.
JIT_API jit_id jit_graph_loop(jit_graph *graph, jit_id count, const jit_graph *body, const jit_id *operands,
                              size_t operand_count, const jit_attr *attrs, size_t attr_count);

// The gradients of y, a float of rank 0, with respect to each of `variables`: see docs/gradients.md. One more result
// follows them, which is y again. Use that one, and the work that leads to y is done only once.
JIT_API jit_id jit_graph_gradient(jit_graph *graph, jit_id y, const jit_id *variables, size_t variable_count);

// How many results the operator has whose first result is `first`, and one of them.
JIT_API size_t jit_graph_result_count(const jit_graph *graph, jit_id first);
JIT_API jit_id jit_graph_result(jit_graph *graph, jit_id first, size_t index);

// Names a value for messages, dumps and the option "outputs", and returns it.
JIT_API jit_id jit_graph_name(jit_graph *graph, jit_id value, const char *name);
// A value's dtype, and as much of its shape as is known. Negative dims are JIT_DYNAMIC or named dims.
JIT_API jit_status jit_graph_spec(const jit_graph *graph, jit_id value, jit_spec *spec, jit_error *error);

#endif
