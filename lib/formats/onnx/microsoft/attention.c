// RotaryEmbedding, and the kinds of attention. Heads are apart, as [batch, heads, length, size], from the first step to
// the last.
#include "lib/formats/onnx/microsoft/converters.h"

#include <math.h>

enum { QUERY, KEY, VALUE }; // the first inputs of both attentions; the present keys and values are outputs 1 and 2

static Value *in_heads(Value *x, int64_t heads) { return DO_WITH(SPLIT_HEADS, x, INT_ATTR("num_heads", heads)); }

static Value *up_to(Value *x, int64_t axis, Value *end) {
    return DO_WITH(SLICE, x, INT_ATTR("starts", 0), LATE_ATTR("ends", end), INT_ATTR("axes", axis));
}

// Attention with the node's scale, as [batch, length, heads * size].
static Value *attended(const Conversion *c, Value *const *operands, int count, Attr first, Attr second) {
    Value *y = formula_apply(OP_ATTENTION, operands, count, ATTRS(nonzero_scale(c), first, second));
    return DO_WITH(FLATTEN, DO_WITH(PERMUTE_DIMS, y, LIST_ATTR("axes", 0, 2, 1, 3)), INT_ATTR("start_dim", 2));
}

static bool are_paired(const Conversion *c, int first, const char *names) {
    bool is_given = input_of(c, first);
    if (is_given != !!input_of(c, first + 1)) refuse_node(c, JIT_ERR_FORMAT, "%s go together", names);
    return is_given && !c->graph->error.status;
}

// ---- RotaryEmbedding

// The positions are [batch, length], or the first one alone. Without num_heads, a head is as wide as what rotates.
Value *convert_rotary_by_position(const Conversion *c) {
    Value *x = input_of(c, 0), *ids = input_of(c, 1), *angles[] = {input_of(c, 2), input_of(c, 3)};
    int64_t width = int_or(c, "rotary_embedding_dim", 0), heads = int_or(c, "num_heads", 0);
    refuse_if_on(c, "is_packed_batching");
    if (real_or(c, "scale", 1) != 1)
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute 'scale' is only supported as 1");
    if (width < 0 || width % 2 || (width && !heads))
        return refuse_node(c, JIT_ERR_FORMAT, "rotary_embedding_dim must be even and come with num_heads, or be 0");
    Attr num_heads = INT_ATTR("num_heads", heads);
    if (!heads)
        num_heads = LATE_ATTR("num_heads", DO(FLOOR_DIVIDE, size_along(x, -1), scaled(size_along(angles[0], -1), 2)));
    if (!ids->type.rank) ids = with_axis_at(ids, 0);
    if (ids && ids->type.rank != 2)
        ids = plus(ids, indices_below(shifted(minus(size_along(x, -2), size_along(ids, -1)), 1)));
    for (int i = 0; i < 2; i++) angles[i] = DO(TAKE, width ? part_of(angles[i], -1, 0, width / 2) : angles[i], ids);
    return formula_apply(OP_ROTARY_EMBEDDING, VALUES(x, angles[0], angles[1]),
                         ATTRS(BOOL_ATTR("interleaved", flag_or(c, "interleaved", false)), num_heads));
}

// ---- GroupQueryAttention

enum { PAST_KEY = 3, PAST_VALUE, LAST_POSITIONS, TOTAL_LENGTH, COSINES, SINES, POSITION_IDS, SCORE_BIAS, HEAD_SINK };

// Where the new tokens lie. They end each sequence, except in a first prompt, which may be padded on the right.
typedef struct {
    Value *count, *total;  // of the new tokens, and of the longest sequence
    Value *starts, *lasts; // [batch]
    Value *positions;      // [batch, count]
} NewTokens;

static NewTokens new_tokens(const Conversion *c) {
    NewTokens tokens = {.count = size_along(input_of(c, QUERY), 1)};
    tokens.total = as_dtype(as_scalar(input_of(c, TOTAL_LENGTH)), JIT_I64);
    tokens.lasts = as_dtype(DO(FLATTEN, input_of(c, LAST_POSITIONS)), JIT_I64);
    tokens.starts = DO(RELU, minus(shifted(tokens.lasts, 1), tokens.count));
    Value *column = with_axis_at(tokens.starts, 1);
    tokens.positions = plus(column, indices_below(tokens.count));
    return tokens;
}

// Without key and value, the query holds the heads of all three.
static void read_heads(const Conversion *c, Value **parts) {
    int64_t heads = count_attr(c, "num_heads"), shared = count_attr(c, "kv_num_heads");
    bool are_apart = are_paired(c, KEY, "key and value");
    Value *all = are_apart ? NULL : in_heads(input_of(c, QUERY), heads + 2 * shared);
    for (int64_t i = QUERY, start = 0; i <= VALUE; i++) {
        int64_t count = i == QUERY ? heads : shared;
        parts[i] = are_apart ? in_heads(input_of(c, (int)i), count) : part_of(all, 1, start, start + count);
        start += count;
    }
}

// Of position_ids, a first prompt uses only the first element.
static Value *rotary_positions(const Conversion *c, const NewTokens *tokens) {
    Value *ids = input_of(c, POSITION_IDS);
    if (!ids) return tokens->positions;
    Value *first = part_of(part_of(ids, 0, 0, 1), 1, 0, 1);
    Value *in_order = plus(first, indices_below(tokens->count));
    return DO(WHERE, DO(EQUAL, tokens->count, tokens->total), in_order, ids);
}

static void rotate(const Conversion *c, const NewTokens *tokens, Value **parts) {
    bool has_angles = are_paired(c, COSINES, "cos_cache and sin_cache");
    Attr interleaved = BOOL_ATTR("interleaved", flag_or(c, "rotary_interleaved", false));
    Value *ids = rotary_positions(c, tokens);
    if (!flag_or(c, "do_rotary", false)) return;
    if (!has_angles) refuse_node(c, JIT_ERR_FORMAT, "do_rotary needs cos_cache and sin_cache");
    Value *cosines = DO(TAKE, input_of(c, COSINES), ids), *sines = DO(TAKE, input_of(c, SINES), ids);
    for (int i = QUERY; i <= KEY; i++)
        parts[i] = formula_apply(OP_ROTARY_EMBEDDING, VALUES(parts[i], cosines, sines), ATTRS(interleaved));
}

// The past with the new rows in it. It grows to the total length, unless it is a buffer that has room already.
static Value *updated_cache(Value *past, Value *rows, const NewTokens *tokens) {
    Value *room = size_along(past, 2), *missing = minus(DO(MAXIMUM, tokens->total, room), room);
    Value *shape = DO(STACK, size_along(past, 0), size_along(past, 1), missing, size_along(past, 3));
    Value *zeros = DO_WITH(BROADCAST_TO, number_like(past, 0), LATE_ATTR("shape", shape));
    return DO(UPDATE_CACHE, joined(VALUES(past, zeros), 2), rows, tokens->starts);
}

// What follows a shorter sequence in its buffer may be anything, and a weight of 0 would not hide a NaN. The test of
// the batch's size is for speed: it is known in each plan, and a batch of one then reads its values where they lie.
static Value *without_stale_rows(Value *values, const NewTokens *tokens) {
    Value *row = with_axis_at(indices_below(tokens->total), 1);
    Value *is_written = DO(LESS_EQUAL, row, DO_WITH(EXPAND_DIMS, tokens->lasts, LIST_ATTR("axis", 1, 2, 3)));
    Value *batch = size_along(values, 0), *is_alone = DO(EQUAL, batch, number_like(batch, 1));
    return DO(WHERE, is_alone, values, DO(WHERE, is_written, values, number_like(values, 0)));
}

// A query sees the keys up to its own. With a window it sees only so many, its own among them.
static Value *causal_mask(const Conversion *c, const NewTokens *tokens) {
    Value *key = indices_below(tokens->total), *bias = input_of(c, SCORE_BIAS);
    Value *own = DO_WITH(EXPAND_DIMS, tokens->positions, LIST_ATTR("axis", 1, 3));
    Value *visible = DO(LESS_EQUAL, key, own);
    int64_t window = min64(int_or(c, "local_window_size", -1), MAX_ELEMENTS);
    if (window < 1 && window != -1) return refuse_node(c, JIT_ERR_FORMAT, "local_window_size must be positive, or -1");
    if (window > 0) visible = DO(LOGICAL_AND, visible, DO(GREATER, key, shifted(own, -(double)window)));
    return bias ? DO(WHERE, visible, up_to(bias, -1, tokens->total), number_like(bias, -INFINITY)) : visible;
}

Value *convert_group_query_attention(const Conversion *c) {
    refuse_if_on(c, "smooth_softmax");
    refuse_if_on(c, "qk_output");
    if (input_of(c, HEAD_SINK)) return refuse_node(c, JIT_ERR_UNSUPPORTED, "input 12, head_sink, is not supported");
    if (!input_of(c, LAST_POSITIONS) || !input_of(c, TOTAL_LENGTH))
        return refuse_node(c, JIT_ERR_FORMAT, "seqlens_k and total_sequence_length are required");
    Value *operands[4];
    NewTokens tokens = new_tokens(c);
    read_heads(c, operands);
    rotate(c, &tokens, operands);
    bool has_past = are_paired(c, PAST_KEY, "past_key and past_value");
    for (int i = KEY; i <= VALUE; i++) {
        Value *past = has_past ? input_of(c, PAST_KEY + i - KEY) : part_of(operands[i], 2, 0, 0);
        Value *cache = updated_cache(past, operands[i], &tokens);
        set_output(c, i, cache);
        operands[i] = up_to(cache, 2, tokens.total);
    }
    operands[VALUE] = without_stale_rows(operands[VALUE], &tokens);
    operands[3] = causal_mask(c, &tokens);
    return attended(c, operands, 4, attr_of(c, "softcap", "softcap"), BOOL_ATTR("is_causal", false));
}

// ---- MultiHeadAttention

enum { PROJECTION_BIAS = 3, PADDING_MASK, ADDED_SCORES, EARLIER_KEYS, EARLIER_VALUES };

// The bias holds the query's, the key's and the value's. Keys and values whose heads came apart have theirs already.
static Value *projected(const Conversion *c, int which, int64_t heads) {
    Value *x = input_of(c, which), *bias = input_of(c, PROJECTION_BIAS);
    if (!bias) return in_heads(x, heads);
    Value *width = size_along(input_of(c, QUERY), -1);
    Attr start = LATE_ATTR("starts", scaled(width, which));
    Attr end = which == VALUE ? INT_ATTR("ends", INT64_MAX) : LATE_ATTR("ends", scaled(width, which + 1));
    bias = DO_WITH(RESHAPE, DO_WITH(SLICE, bias, start, end), LIST_ATTR("shape", heads, 1, -1));
    Value *rank = rank_of(x), *is_packed = DO(EQUAL, rank, number_like(rank, 3));
    return plus(in_heads(x, heads), DO(WHERE, is_packed, bias, number_like(bias, 0)));
}

// What is added to the scores, or NULL. The mask is each sequence's length, or is 0 for the keys that are padding.
static Value *added_scores(const Conversion *c, Value *keys, Value *mask, Value *bias) {
    Value *filter = graph_number(c->graph, JIT_F32, real_or(c, "mask_filter_value", -10000));
    if (!mask) return bias;
    int rank = mask->type.rank;
    if (rank < 1 || rank > 3)
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "the mask must have a known rank of 1 to 3, but is %s",
                           show(&mask->type).text);
    mask = DO_WITH(EXPAND_DIMS, as_dtype(mask, JIT_I64), INTS_ATTR("axis", ((int64_t[]){1, 2, 3}), 4 - rank));
    Value *visible = DO(GREATER, mask, rank == 1 ? indices_below(size_along(keys, 2)) : number_like(mask, 0));
    Value *added = DO(WHERE, visible, number_like(filter, 0), filter);
    return bias ? plus(added, widened(bias)) : added;
}

// `operands` has the query, the keys and the values, and room for a fourth.
static Value *attended_with_mask(const Conversion *c, Value **operands, Value *mask, Value *bias) {
    operands[3] = added_scores(c, operands[KEY], mask, bias);
    Value *key_count = size_along(operands[KEY], 2), *earlier = minus(key_count, size_along(operands[QUERY], 2));
    return attended(c, operands, operands[3] ? 4 : 3, BOOL_ATTR("is_causal", flag_or(c, "unidirectional", false)),
                    LATE_ATTR("causal_offset", earlier));
}

Value *convert_multi_head_attention(const Conversion *c) {
    if (!input_of(c, KEY) || !input_of(c, VALUE))
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "a query or key that is packed with the value is not supported");
    int64_t heads = count_attr(c, "num_heads");
    bool has_past = are_paired(c, EARLIER_KEYS, "past_key and past_value");
    Value *operands[4];
    for (int i = QUERY; i <= VALUE; i++) operands[i] = projected(c, i, heads);
    for (int i = KEY; i <= VALUE; i++) {
        if (has_past) operands[i] = joined(VALUES(input_of(c, EARLIER_KEYS + i - KEY), operands[i]), 2);
        set_output(c, i, operands[i]);
    }
    return attended_with_mask(c, operands, input_of(c, PADDING_MASK), input_of(c, ADDED_SCORES));
}

// ---- Attention and QAttention

// `all` has the query, the key and the value side by side. The past, like the present, stacks keys and values.
static Value *attended_to_itself(const Conversion *c, Value *all, Value *mask, Value *past, Value *bias) {
    refuse_if_on(c, "do_rotary");
    refuse_if_on(c, "past_present_share_buffer");
    ignore_attr(c, "rotary_embedding_dim");
    Attr widths = attr_of(c, "qkv_hidden_sizes", "sizes");
    Value *parts = DO_WITH(SPLIT, all, widths.kind ? widths : INT_ATTR("sections", 3), INT_ATTR("axis", -1));
    if (!parts || parts->producer->output_count != 3)
        return refuse_node(c, JIT_ERR_FORMAT, "attribute 'qkv_hidden_sizes' must list 3 sizes");
    Value *operands[4];
    for (int i = QUERY; i <= VALUE; i++) operands[i] = in_heads(&parts[i], count_attr(c, "num_heads"));
    for (int i = KEY; past && i <= VALUE; i++)
        operands[i] = joined(VALUES(DO(TAKE, past, integer(c, i - KEY)), operands[i]), 2);
    if (c->node->output_count > 1) set_output(c, 1, DO(STACK, operands[KEY], operands[VALUE]));
    return attended_with_mask(c, operands, mask, bias);
}

Value *convert_projecting_attention(const Conversion *c) {
    Value *all = DO(MATMUL, input_of(c, 0), input_of(c, 1));
    if (input_of(c, 2)) all = plus(all, input_of(c, 2));
    return attended_to_itself(c, all, input_of(c, 3), input_of(c, 4), input_of(c, 5));
}

Value *convert_quantized_attention(const Conversion *c) {
    Value *all = dequantized_product(quantized_inputs(c, 0, 3, 6), quantized_inputs(c, 1, 4, 7), input_of(c, 2));
    return attended_to_itself(c, all, input_of(c, 5), input_of(c, 8), NULL);
}
