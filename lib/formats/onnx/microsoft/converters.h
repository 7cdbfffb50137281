// The converters of com.microsoft, ONNX Runtime's own domain. They follow its schemas of 1.24 and, where those are
// silent, its CPU kernels.
#pragma once

#include "lib/formats/onnx/converters.h"

#include <inttypes.h>

// blocks.c
Converter convert_gather_block_quantized, convert_matmul_nbits;

// layers.c
Converter convert_biased, convert_fused_matmul, convert_skip_norm;

// attention.c
Converter convert_group_query_attention, convert_multi_head_attention, convert_rotary_by_position;

// Refuses an attribute that turns on what we lack.
static inline void refuse_if_on(const Conversion *c, const char *name) {
    if (int_or(c, name, 0) > 0) refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute '%s' is only supported as 0", name);
}
