// Adding ONNX Runtime's nodes to a jitfuse graph. Each sets the ids of the values that it touches, and leaves a
// refusal in the graph.
#pragma once

#include "model.h"

typedef struct {
    Scope *scope;
    jit_graph *graph;
    // Initializers die with the callback, so only a graph that does too may borrow them.
    jit_id (*add_constant)(jit_graph *graph, const jit_tensor *tensor);
} Converter;

// The value's id. One that has none yet becomes a constant or the graph's next input.
jit_id convert_value(const Converter *converter, Value *value);
void convert_node(const Converter *converter, const Node *node);
// As an operator that stays with ONNX Runtime.
void convert_foreign_node(const Converter *converter, const Node *node);
