// The composites' `infer` and `expand` columns, by the file that defines them.
#pragma once

#include "lib/graph/infer/infer.h"

typedef void Expand(const Node *node, Value **results);

// activations.c
Expand expand_stop_gradient, expand_square, expand_clip, expand_prelu, expand_leaky_relu, expand_elu, expand_celu,
    expand_selu, expand_hardsigmoid, expand_hardswish, expand_swish, expand_softsign, expand_shrink,
    expand_thresholded_relu;

// quantization.c
Infer infer_quantize, infer_dequantize;
Expand expand_quantize, expand_dequantize;

// bitcast.c
Infer infer_bitcast;
Expand expand_bitcast;

// matmul.c
Infer infer_matmul, infer_grouped_matmul;
Expand expand_matmul, expand_grouped_matmul;
jit_status infer_matrix_product(Node *node, jit_dtype dtype); // of the first two operands, whatever their dtypes

// integer_products.c
Infer infer_matmul_integer, infer_conv_integer;
Expand expand_matmul_integer, expand_conv_integer;

// statistics.c
Infer infer_truth, infer_search;
Expand expand_mean, expand_var, expand_std, expand_logsumexp, expand_vector_norm, expand_any, expand_all, expand_argmax,
    expand_argmin, expand_softmax, expand_safe_softmax, expand_log_softmax, expand_normalize;

// norms.c
Infer infer_layer_norm, infer_group_norm, infer_channel_norm;
Expand expand_layer_norm, expand_rms_norm, expand_group_norm, expand_instance_norm, expand_batch_norm;

// generators.c
Infer infer_shape, infer_size, infer_arange, infer_full;
Expand expand_shape, expand_size, expand_arange, expand_full;

// random.c
Infer infer_random_key, infer_random;
Expand expand_random_uniform, expand_random_normal;

// views.c
Infer infer_squeeze, infer_expand_dims, infer_flatten, infer_expand, infer_matrix_transpose, infer_blocks, infer_split;
Expand expand_as_reshape, expand_expand, expand_matrix_transpose, expand_flip, expand_depth_to_space,
    expand_space_to_depth, expand_split;

// joins.c
Infer infer_stack, infer_roll, infer_tile, infer_repeat, infer_pad;
Expand expand_stack, expand_roll, expand_tile, expand_repeat, expand_pad;

// selection.c
Infer infer_triangle, infer_take, infer_take_along_axis, infer_gather_elements, infer_gather_nd;
Expand expand_tril, expand_triu, expand_take, expand_take_along_axis, expand_gather_elements, expand_gather_nd;
Infer infer_scatter_elements, infer_one_hot;
Expand expand_scatter_elements, expand_one_hot;

// sampling.c
Infer infer_grid_sample, infer_boxes;
Expand expand_grid_sample, expand_roi_align, expand_roi_pool;

// sorting.c
Infer infer_sort, infer_top_k;
Expand expand_sort, expand_argsort, expand_top_k, expand_nonzero;
Value *sort_keys(Value *x), *count_nonzero(Value *x);

// fourier.c
Infer infer_dft;
Expand expand_dft;

// conv.c
Infer infer_conv;
Expand expand_conv;

// conv_transpose.c
Infer infer_conv_transpose;
Expand expand_conv_transpose;

// conv_weight_gradient.c
Infer infer_conv_weight_gradient;
Expand expand_conv_weight_gradient;

// resize.c and interpolation.c
Infer infer_resize;
Expand expand_resize;

// equation.c and einsum.c
Infer infer_einsum;
Expand expand_einsum;

// pools.c
Infer infer_pool, infer_max_pool, infer_lp_pool, infer_local_response_norm;
Expand expand_max_pool, expand_average_pool, expand_lp_pool, expand_local_response_norm;

// attention.c
Infer infer_split_heads, infer_attention, infer_rotary_embedding;
Expand expand_split_heads, expand_attention, expand_rotary_embedding;

// linear_attention.c
Infer infer_linear_attention;
Expand expand_linear_attention;

// recurrence.c
Infer infer_recurrence;
Expand expand_recurrence;

// cache.c
Infer infer_update_cache;
Expand expand_update_cache;

// ../defaults.c
Infer infer_default_input;
Expand expand_default_input;
