// What the rows of the ONNX table are made of. No converter needs to know a rank or a size: what depends on one is
// computed in the graph, as a late attribute.
#pragma once

#include "lib/formats/onnx.h"
#include "lib/graph/composites/formula.h"

typedef struct {
    Graph *graph;
    const OnnxNode *node;
    OpCode code; // of the row
    Value **outputs;
} Conversion;

// Returns the first output, and stores any others that the node asks for.
typedef Value *Converter(const Conversion *c);

Converter convert_attention, convert_batch_norm, convert_bit_shift, convert_cast, convert_cast_like, convert_clip,
    convert_constant, convert_constant_of_shape, convert_cumsum, convert_div, convert_dropout, convert_flatten,
    convert_gelu, convert_gemm, convert_global_pool, convert_is_inf, convert_layer_norm, convert_mean, convert_mod,
    convert_mvn, convert_pad, convert_pow, convert_quantization, convert_range, convert_reduction, convert_reshape,
    convert_rms_norm, convert_rotary, convert_shape, convert_slice, convert_softmax, convert_split, convert_squeeze,
    convert_trilu, convert_variadic, convert_with_list;

// Records the graph's error and returns NULL.
Value *refuse_node(const Conversion *c, jit_status status, const char *cause);
Value *input_of(const Conversion *c, int index); // NULL if omitted
void set_output(const Conversion *c, int index, Value *value);
Attr attr_of(const Conversion *c, const char *theirs, const char *ours); // may be absent
int64_t int_or(const Conversion *c, const char *name, int64_t fallback);
double real_or(const Conversion *c, const char *name, double fallback);
// An attribute that later opsets made an input.
Attr input_or_attr(const Conversion *c, int index, const char *theirs, const char *ours);
bool is_op(const Conversion *c, const char *op_type);
bool says(const Conversion *c, const char *name, const char *word); // whether a string attribute is this word
// The row's op on the node's inputs, up to the first that is omitted.
Value *apply_to_inputs(const Conversion *c, const Attr *attrs, int attr_count);
jit_dtype dtype_attr(const Conversion *c, const char *name); // 0 if absent, or refused
