// ONNX's sequences exist only while a model is imported: each use of one becomes operators on its tensors. So a
// sequence's length must be known when planning. In the graph, a sequence is a marker: a constant of its dtype that no
// operator reads, with a note in the importer's map.
#pragma once

#include "lib/graph/graph.h"

typedef struct {
    ValueList items;

    // Or else the parts of `whole` along an axis, whose number may follow its size.
    Value *whole, *sizes; // without sizes, each part has size 1
    int64_t axis;
    bool drops_axis;

    // In a Loop's body, the input that holds what earlier turns have put before `items`.
    const Value *carried;
} OnnxSequence;

// `sequences` and `value` may be NULL. So is the result for a tensor.
const OnnxSequence *sequence_behind(const Map *sequences, const Value *value);
// Notes that `marker` stands for a copy of the sequence, and returns it.
Value *as_sequence(Map *sequences, Value *marker, OnnxSequence sequence);
