// The converters of com.microsoft, ONNX Runtime's own domain. They follow its schemas of 1.24 and, where those are
// silent, its CPU kernels.
#pragma once

#include "lib/formats/onnx/converters.h"

#include <inttypes.h>

enum { STANDARD_OPSET = 21 }; // whose meaning a standard operator has inside one of these

// blocks.c
Converter convert_gather_block_quantized, convert_matmul_nbits;

// layers.c
Converter convert_biased, convert_embed_norm, convert_fused_conv, convert_fused_gemm, convert_fused_matmul,
    convert_skip_norm;

// attention.c
Converter convert_group_query_attention, convert_multi_head_attention, convert_projecting_attention,
    convert_quantized_attention, convert_rotary_by_position;

// quantized.c
Converter convert_dynamic_quantize_lstm, convert_dynamic_quantize_matmul, convert_matmul_integer_to_float,
    convert_qgemm, convert_qlinear;
// a @ b + bias, in the dtype of the scales. The zero points and the bias may be NULL.
Value *dequantized_product(Quantized a, Quantized b, Value *bias);

static inline Quantized quantized_inputs(const Conversion *c, int integers, int scale, int zero_point) {
    return (Quantized){input_of(c, integers), input_of(c, scale), input_of(c, zero_point)};
}

static inline Value *with_bias(Value *x, Value *bias) { return bias ? plus(x, widened(bias)) : x; }

// Refuses an attribute that turns on what we lack.
static inline void refuse_if_on(const Conversion *c, const char *name) {
    if (int_or(c, name, 0) > 0) refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute '%s' is only supported as 0", name);
}
