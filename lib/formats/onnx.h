// ONNX: models, single nodes, TensorProto files and the folders that ONNX's test cases come in.
#pragma once

#include "lib/graph/graph.h"

// Imports a model into an empty graph. Weights stay in mapped copies of the files. Errors start with the path.
jit_status onnx_load(Graph *graph, const char *path, jit_error *error);
// The same from memory; the graph holds the blob. External data is looked for in `folder`, or refused if that is NULL.
jit_status onnx_parse(Graph *graph, Blob *model, const char *folder, jit_error *error);

// One node. Its attributes have ONNX's names and the kinds INT, FLOAT, INTS and STRING, which for "activations" is a
// list of strings between commas; a tensor, or a list of floats, is a LATE_ATTR whose value is a constant of the graph.
typedef struct {
    const char *op_type;
    const char *domain; // NULL, "" or "ai.onnx" for the standard one
    int64_t opset;
    Value *const *inputs; // NULL where an optional one is omitted
    int input_count, output_count;
    const Attr *attrs;
    int attr_count;
    Map *narrow_types; // of the model's values: see onnx/narrow.h. If it is NULL, such types are refused
    Map *sequences;    // likewise: see onnx/sequence.h
    bool is_in_loop;   // of a Loop or a Scan, at any depth
    // Of If, Loop, Scan and FlexAttention, named after their attributes. After its own inputs, each has a parameter for
    // every value of the graph around it that any of them has `captured`.
    Graph *subgraphs[2];
    int subgraph_count;
    ValueList captured;
} OnnxNode;

// Adds the node through the importer's table and fills node->output_count `outputs`. An attribute or input that the
// table does not read is refused. Errors are left in the graph, and the outputs are then NULL. The new operators share
// graph->origin, which must be set.
void onnx_add_node(Graph *graph, const OnnxNode *node, Value **outputs);
bool onnx_supports(const char *op_type, const char *domain, int64_t opset);
// The standard domain is "" here, by whichever name it is given.
const char *onnx_domain(const char *name);
// The last opset that the table was checked against, or 0 for an unknown domain. Any op may differ in a later one.
int64_t onnx_newest_opset(const char *domain);
// The supported op types in alphabetical order; NULL past the last.
const char *onnx_op_type(int index);
// The dtype for a TensorProto.DataType, or 0 if there is none.
jit_dtype onnx_dtype(int64_t data_type);

// A TensorProto file (.pb), with its elements aligned. `name` may be NULL; *name is "" if the tensor has none.
jit_status onnx_read_tensor(Arena *owner, const char *path, Tensor *tensor, const char **name, jit_error *error);
// The bytes of such a file up to its elements, which follow as they are in memory.
Blob *onnx_tensor_header(Arena *owner, const Type *type, const char *name);

// A test case is a folder with model.onnx and test_data_set_N/{input,output}_K.pb.
typedef struct {
    const char *path;
    Tensor *inputs, *outputs; // one for each parameter, and one for each result
} OnnxDataSet;

typedef struct {
    Graph *graph;
    LIST(OnnxDataSet) data_sets; // at least one
} OnnxCase;

// Reads every data set for test->graph, and refuses a tensor that fits no port.
jit_status onnx_read_data_sets(Arena *owner, const char *folder, OnnxCase *test, jit_error *error);
