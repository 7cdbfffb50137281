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

// An attribute that must be given, and be positive. After a refusal it is 1.
static inline int64_t count_attr(const Conversion *c, const char *name) {
    int64_t count = int_or(c, name, 0);
    if (count >= 1 && count <= INT32_MAX) return count;
    refuse_node(c, JIT_ERR_FORMAT, "attribute '%s' must be from 1 to %d, not %" PRId64, name, INT32_MAX, count);
    return 1;
}

// Refuses an attribute that turns on what we lack.
static inline void refuse_if_on(const Conversion *c, const char *name) {
    if (int_or(c, name, 0) > 0) refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute '%s' is only supported as 0", name);
}

#define LIST_ATTR(key, ...) INTS_ATTR(key, ((int64_t[]){__VA_ARGS__}), COUNT_OF(((int64_t[]){__VA_ARGS__})))

// x[start:end] along an axis, where x may have any rank.
static inline Value *part_of(Value *x, int64_t axis, int64_t start, int64_t end) {
    return DO_WITH(SLICE, x, INT_ATTR("starts", start), INT_ATTR("ends", end), INT_ATTR("axes", axis));
}
