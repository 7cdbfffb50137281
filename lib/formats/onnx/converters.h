// What the rows of the ONNX table are made of. No converter needs to know a rank or a size: what depends on one is
// computed in the graph, as a late attribute.
#pragma once

#include "lib/formats/onnx.h"
#include "lib/formats/onnx/narrow.h"
#include "lib/formats/onnx/sequence.h"
#include "lib/graph/composites/formula.h"

typedef struct {
    Graph *graph;
    const OnnxNode *node;
    OpCode code; // of the row
    Value **outputs;
    bool *is_input_read, *is_attr_read;
} Conversion;

// Returns the first output, and stores any others that the node asks for. It must read, through the functions below,
// every attribute and input that the op's schema has, since ONNX Runtime passes on defaults too.
typedef Value *Converter(const Conversion *c);

// convert_attention.c
Converter convert_attention, convert_flex_attention, convert_linear_attention, convert_rotary;
// convert_casts.c
Converter convert_bit_cast, convert_cast, convert_cast_like;
// convert_control.c
Converter convert_if, convert_loop, convert_scan;
// convert_elementwise.c
Converter convert_bit_shift, convert_clip, convert_constant, convert_constant_of_shape, convert_div, convert_erf,
    convert_gated, convert_gelu, convert_has_element, convert_identity, convert_is_inf, convert_mean, convert_mod,
    convert_pow, convert_range, convert_shrink, convert_variadic;
// convert_images.c
Converter convert_affine_grid, convert_center_crop_pad, convert_col2im, convert_grid_sample, convert_max_unpool,
    convert_roi_align, convert_roi_pool;
// convert_indexing.c
Converter convert_eye_like, convert_hardmax, convert_one_hot, convert_reverse_sequence, convert_scatter;
// convert_ml.c
Converter convert_array_feature_extractor, convert_binarizer, convert_feature_vectorizer, convert_imputer,
    convert_label_encoder, convert_linear_classifier, convert_linear_regressor, convert_normalizer,
    convert_one_hot_encoder, convert_scaler, convert_tf_idf;
// convert_movement.c
Converter convert_cumulative, convert_flatten, convert_pad, convert_reshape, convert_shape, convert_slice,
    convert_split, convert_squeeze, convert_tensor_scatter, convert_trilu, convert_with_list;
// convert_norms.c
Converter convert_batch_norm, convert_group_norm, convert_layer_norm, convert_rms_norm;
// convert_products.c
Converter convert_gemm, convert_grouped_matmul, convert_recurrence;
// convert_quantized.c
Converter convert_dequantize, convert_dynamic_quantize, convert_integer_product, convert_qlinear_conv,
    convert_qlinear_matmul, convert_quantize;
// convert_random.c
Converter convert_bernoulli, convert_dropout, convert_multinomial, convert_random;
// convert_reductions.c
Converter convert_global_pool, convert_loss, convert_mvn, convert_reduction, convert_softmax;
// convert_search.c
Converter convert_compress, convert_non_max_suppression, convert_top_k, convert_unique;
// convert_signals.c
Converter convert_dft, convert_mel_weight_matrix, convert_stft, convert_window;
// convert_windows.c
Converter convert_average_pool, convert_causal_conv, convert_conv, convert_conv_transpose, convert_lp_pool,
    convert_max_pool, convert_resize, convert_upsample;
// sequence.c
Converter convert_concat_from_sequence, convert_sequence_at, convert_sequence_construct, convert_sequence_edit,
    convert_sequence_empty, convert_sequence_length, convert_split_to_sequence;

// The node as the standard operator `op_type`, on other inputs but with its own attributes and further outputs.
Value *convert_as(const Conversion *c, const char *op_type, int64_t opset, Value *const *inputs, int input_count);

// Records the graph's error and returns NULL.
__attribute__((format(printf, 3, 4))) Value *refuse_node(const Conversion *c, jit_status status, const char *format,
                                                         ...);
// Refuses the node for an attribute or input that was not read, or an output that was not made.
void refuse_unread(const Conversion *c);
void refuse_unread_attrs(const Conversion *c);
bool is_op(const Conversion *c, const char *op_type);
void set_output(const Conversion *c, int index, Value *value);
// Takes all the outputs of the operator that made `first`, which may be NULL, for those of the node. Returns `first`.
Value *all_outputs(const Conversion *c, Value *first);

Value *input_of(const Conversion *c, int index); // NULL if omitted; it refuses a sequence
Value *required_input(const Conversion *c, int index);
// The row's op on as many of the node's inputs as it takes, up to the first that is omitted.
Value *apply_to_inputs(const Conversion *c, const Attr *attrs, int attr_count);
// The row's op on (x, weight, ...), with the attributes of Conv.
Value *apply_convolution(const Conversion *c, Value *const *operands, int count);

Attr attr_of(const Conversion *c, const char *theirs, const char *ours); // may be absent
void ignore_attr(const Conversion *c, const char *name);                 // one that cannot change the result
int64_t int_or(const Conversion *c, const char *name, int64_t fallback);
double real_or(const Conversion *c, const char *name, double fallback);
bool flag_or(const Conversion *c, const char *name, bool fallback);
// An attribute that must be given, and be positive. After a refusal it is 1.
int64_t count_attr(const Conversion *c, const char *name);
// A list of numbers or a tensor, as a constant. NULL if absent.
Value *tensor_attr(const Conversion *c, const char *name);
// Which of the words a string attribute is. The first is the default.
int choice_of(const Conversion *c, const char *name, const char *const *words, int count);
#define WORDS(...) (const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__}))
// An input as one of our attributes, which is absent if the input is omitted.
static inline Attr optional_input(const Conversion *c, int index, const char *name) {
    return input_of(c, index) ? LATE_ATTR(name, input_of(c, index)) : (Attr){.name = name};
}
// An attribute that later opsets made an input.
Attr input_or_attr(const Conversion *c, int index, const char *theirs, const char *ours);
// The attribute "scale" of an attention in which 0 stands for the usual one.
static inline Attr nonzero_scale(const Conversion *c) {
    return real_or(c, "scale", 0) != 0 ? attr_of(c, "scale", "scale") : (Attr){.name = "scale"};
}
// The attribute "axis" for `first` and all the axes of x after it.
Attr axes_from(const Conversion *c, Value *x, int64_t first);
jit_dtype dtype_attr(const Conversion *c, const char *name); // 0 if absent, or refused
jit_dtype dtype_or(const Conversion *c, const char *name, jit_dtype fallback);
// x, ready for an op whose attribute `name` says what to compute in. Ops never use less than f32, so only f64 matters.
Value *at_precision(const Conversion *c, const char *name, Value *x);

// ---- Sequences.

const OnnxSequence *sequence_input(const Conversion *c, int index); // NULL for a tensor
Value *new_sequence(const Conversion *c, jit_dtype dtype, OnnxSequence sequence);

// ---- Narrow types. The first two give NULL for any other type.

const NarrowType *narrow_attr(const Conversion *c, const char *name);
const NarrowType *narrow_input(const Conversion *c, int index);
Value *cast_to_narrow(const Conversion *c, Value *x, const NarrowType *type,
                      PowerRounding rounding); // reads `saturate`

// ---- Quantized tensors.

typedef struct {
    Value *integers, *scale, *zero_point;
} Quantized;

Quantized quantized_by_range(Value *x); // as DynamicQuantizeLinear does it

// ---- Sizes, as values of the graph.

static inline Value *rank_of(Value *x) { return DO(SIZE, DO(SHAPE, x)); }
static inline Value *size_along(Value *x, int64_t axis) { return DO_WITH(SIZE, x, INT_ATTR("axis", axis)); }
static inline Value *indices_below(Value *stop) {
    return stop ? APPLY_WITH(stop->producer->graph, OP_ARANGE, NULL, 0, ATTRS(LATE_ATTR("stop", stop))) : NULL;
}
static inline Value *integer(const Conversion *c, int64_t number) { return graph_integer(c->graph, number); }

// ---- Formulas for a value of any rank.

#define KEEPDIMS BOOL_ATTR("keepdims", true)

static inline Value *as_real(Value *x) { return dtype_in(x->type.dtype, FLOATS) ? x : as_dtype(x, JIT_F64); }

// x[start:end] along an axis.
static inline Value *part_of(Value *x, int64_t axis, int64_t start, int64_t end) {
    return DO_WITH(SLICE, x, INT_ATTR("starts", start), INT_ATTR("ends", end), INT_ATTR("axes", axis));
}
static inline Value *with_axis_at(Value *x, int64_t axis) { return DO_WITH(EXPAND_DIMS, x, INT_ATTR("axis", axis)); }
static inline Value *with_sizes(Value *x, Value *sizes) { return DO_WITH(RESHAPE, x, LATE_ATTR("shape", sizes)); }
static inline Value *as_scalar(Value *x) { return DO_WITH(RESHAPE, x, INTS_ATTR("shape", (int64_t[]){0}, 0)); }
static inline Value *flattened(Value *x) { return with_sizes(x, DO(SIZE, x)); }
static inline Value *shaped_like(Value *x, Value *like) { return with_sizes(x, DO(SHAPE, like)); }
static inline Value *filled_like(Value *like, jit_dtype dtype, double number) {
    Value *fill = like ? graph_number(like->producer->graph, dtype, number) : NULL;
    return DO_WITH(BROADCAST_TO, fill, LATE_ATTR("shape", DO(SHAPE, like)));
}
