// ONNX Runtime's graphs and tensors as plain data. All of it lives as long as the scope, within one callback.
#pragma once

#include "scope.h"

typedef struct {
    const char *name; // first, since it is the key
    const OrtValueInfo *info;
    jit_spec spec; // the dtype is 0 if jitfuse has none like it; every dim is JIT_DYNAMIC
    bool is_constant, is_graph_output;
    jit_id id; // in the graph that is being built, or JIT_NONE

    // The notes of claim.c.
    bool is_from_shapes, has_claimed_reader;
    const struct Chain *chain;
} Value;

typedef struct {
    Value **items; // NULL where an optional one is omitted
    size_t count;
} Values;

#define EACH_GIVEN(value, values)                                                                                      \
    for (Value * *(value) = (values).items; (value) < (values).items + (values).count; (value)++)                      \
        if (*(value))

typedef struct {
    const OrtNode *source;
    const char *op;
    int version;   // the opset that last changed the op
    bool is_open;  // of ONNX's own domain, and not yet given to a provider
    Values inputs; // followed by what its subgraphs read
    Values outputs;
    bool is_claimed;
} Node;

typedef struct {
    Node *nodes; // each after those that it reads
    size_t node_count;
    void *values; // a search tree, by name
} Model;

Model *read_model(Scope *scope, const OrtGraph *graph);
// A node from outside the model, such as the one that will replace it, shares the model's values by name.
Node read_node(Scope *scope, Model *model, const OrtNode *source);

// The tensor's shape is written to `spec`, and points there.
jit_tensor read_tensor(Scope *scope, const OrtValue *value, jit_spec *spec);
