// ONNX's kinds of attention, and RotaryEmbedding.
#include "lib/formats/onnx/converters.h"

#include <math.h>

Value *convert_rotary(const Conversion *c) {
    Value *operands[] = {input_of(c, 0), input_of(c, 1), input_of(c, 2)};
    int64_t width = int_or(c, "rotary_embedding_dim", 0);
    if (width < 0 || width % 2) return refuse_node(c, JIT_ERR_FORMAT, "rotary_embedding_dim must be even, or 0");
    for (int i = 1; i <= 2; i++) {
        if (width) operands[i] = part_of(operands[i], -1, 0, width / 2);
        if (input_of(c, 3)) operands[i] = DO(TAKE, operands[i], input_of(c, 3));
    }
    return formula_apply(
        OP_ROTARY_EMBEDDING, operands, 3,
        ATTRS(BOOL_ATTR("interleaved", flag_or(c, "interleaved", false)), attr_of(c, "num_heads", "num_heads")));
}

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS }; // Attention's inputs

// The keys or values with their heads apart, after those of the past. They are the output of the same index.
static Value *present(const Conversion *c, int which) {
    Value *now = DO_WITH(SPLIT_HEADS, input_of(c, which), INT_ATTR("num_heads", int_or(c, "kv_num_heads", 0)));
    Value *past = input_of(c, which == KEY ? PAST_KEY : PAST_VALUE);
    if (past) now = joined(VALUES(past, now), 2);
    set_output(c, which, now);
    return now;
}

static Value *hiding_value(Value *mask) {
    return number_like(mask, mask && mask->type.dtype == JIT_BOOL ? 0 : -INFINITY);
}

// A mask of integers is added, as one of floats is. From opset 24, keys past its end are hidden.
static Value *given_mask(const Conversion *c, Value *keys) {
    Value *mask = input_of(c, MASK);
    if (mask && dtype_in(mask->type.dtype, INTEGERS)) mask = as_dtype(mask, input_of(c, QUERY)->type.dtype);
    if (!mask || c->node->opset < 24) return mask;
    Value *missing = minus(size_along(keys, 2), size_along(mask, -1));
    Value *pads = DO(STACK, number_like(missing, 0), DO(RELU, missing));
    return formula_apply(OP_PAD, VALUES(mask, hiding_value(mask)),
                         ATTRS(LATE_ATTR("pads", pads), INT_ATTR("axes", -1)));
}

static Value *hiding_the_rest(Value *mask, Value *visible) {
    return mask ? DO(WHERE, visible, mask, hiding_value(mask)) : visible;
}

// [batch, 1, 1, 1]
static Value *lengths(const Conversion *c) {
    return DO_WITH(EXPAND_DIMS, input_of(c, LENGTHS), LIST_ATTR("axis", 1, 2, 3));
}

// Each query's position among the keys, as a column. Queries follow the past, or end at their sequence's length.
static Value *query_positions(const Conversion *c) {
    Value *count = size_along(input_of(c, QUERY), -2);
    Value *position = with_axis_at(indices_below(count), 1);
    if (input_of(c, LENGTHS)) return plus(position, minus(lengths(c), count));
    return input_of(c, PAST_KEY) ? plus(position, size_along(input_of(c, PAST_KEY), 2)) : position;
}

// How many keys a query sees on one side of its own position, or -1 for all.
static int64_t window_size(const Conversion *c, const char *name) {
    int64_t size = int_or(c, name, -1);
    if (size < -1) refuse_node(c, JIT_ERR_FORMAT, "%s must be -1 or more", name);
    return min64(size, MAX_ELEMENTS);
}

// All that hides keys, but for a causal mask that is the same in every sequence, which the op makes itself.
static Value *whole_mask(const Conversion *c, Value *keys, bool is_causal) {
    Value *mask = given_mask(c, keys);
    int64_t left = window_size(c, "left_window_size"), right = window_size(c, "right_window_size");
    if (is_causal) right = input_of(c, LENGTHS) ? 0 : -1;
    if (left < 0 && right < 0 && !input_of(c, LENGTHS)) return mask;
    Value *key = indices_below(size_along(keys, 2));
    if (input_of(c, LENGTHS)) mask = hiding_the_rest(mask, DO(LESS, key, lengths(c)));
    if (left >= 0) mask = hiding_the_rest(mask, DO(GREATER_EQUAL, key, shifted(query_positions(c), -(double)left)));
    if (right >= 0) mask = hiding_the_rest(mask, DO(LESS_EQUAL, key, shifted(query_positions(c), (double)right)));
    return mask;
}

Value *convert_attention(const Conversion *c) {
    static const char *const stages[] = {"scaled", "capped", "masked", "weights"};
    uint64_t stage = (uint64_t)int_or(c, "qk_matmul_output_mode", 0);
    if (stage >= COUNT_OF(stages)) return refuse_node(c, JIT_ERR_FORMAT, "qk_matmul_output_mode must be 0 to 3");
    Value *past = input_of(c, PAST_KEY);
    if (!past != !input_of(c, PAST_VALUE) || (past && input_of(c, LENGTHS)))
        return refuse_node(c, JIT_ERR_FORMAT, "past_key and past_value go together, and without nonpad_kv_seqlen");
    bool is_causal = flag_or(c, "is_causal", false), shows = c->node->output_count > 3;
    Value *keys = present(c, KEY), *values = present(c, VALUE), *mask = whole_mask(c, keys, is_causal);
    Value *queries = at_precision(c, "softmax_precision", input_of(c, QUERY));
    Value *operands[] = {queries, at_precision(c, "softmax_precision", keys), values, mask};
    Value *y = formula_apply(
        OP_ATTENTION, operands, mask ? 4 : 3,
        ATTRS(attr_of(c, "scale", "scale"), attr_of(c, "softcap", "softcap"), attr_of(c, "q_num_heads", "num_heads"),
              BOOL_ATTR("is_causal", is_causal && !input_of(c, LENGTHS)),
              STRING_ATTR("scores", shows ? stages[stage] : "none"),
              past && is_causal ? LATE_ATTR("causal_offset", size_along(past, 2)) : INT_ATTR("causal_offset", 0)));
    jit_dtype dtype = input_of(c, QUERY)->type.dtype;
    if (y && shows) set_output(c, 3, as_dtype(&y[1], dtype));
    return as_dtype(y, dtype);
}

Value *convert_linear_attention(const Conversion *c) {
    enum { STATE = 3, DECAY, BETA };
    static const char *const rules[] = {"gated_delta", "gated", "delta", "linear"};
    int rule = choice_of(c, "update_rule", rules, COUNT_OF(rules)), count = DECAY;
    if (rule != 2 * !input_of(c, DECAY) + !input_of(c, BETA))
        return refuse_node(c, JIT_ERR_FORMAT, "inputs decay and beta do not fit the update_rule '%s'", rules[rule]);
    Value *state = input_of(c, STATE) ? input_of(c, STATE) : number_like(input_of(c, QUERY), 0);
    Value *operands[] = {input_of(c, QUERY), input_of(c, KEY), input_of(c, VALUE), state, NULL, NULL};
    for (int i = DECAY; i <= BETA; i++)
        if (input_of(c, i)) operands[count++] = input_of(c, i);
    ignore_attr(c, "chunk_size"); // a hint
    return all_outputs(
        c, formula_apply(c->code, operands, count,
                         ATTRS(attr_of(c, "q_num_heads", "q_num_heads"), attr_of(c, "kv_num_heads", "kv_num_heads"),
                               attr_of(c, "v_num_heads", "v_num_heads"), STRING_ATTR("update_rule", rules[rule]),
                               nonzero_scale(c), BOOL_ATTR("all_states", c->node->output_count > 2))));
}

// ---- FlexAttention

// x after the node's subgraph of this name, if it has one, which `used` then counts.
static Value *modified(const Conversion *c, const char *name, Value *x, int *used) {
    const ValueList *captured = &c->node->captured;
    for (int i = 0; x && i < c->node->subgraph_count; i++) {
        const Graph *graph = c->node->subgraphs[i];
        if (strcmp(graph->name, name) != 0 || graph->parameters.count != 1 + captured->count ||
            graph->results.count != 1)
            continue;
        Value **arguments = NEW(c->graph->arena, Value *, 1 + captured->count), *result = NULL;
        for (int j = 0; j <= captured->count; j++) arguments[j] = j ? captured->items[j - 1] : x;
        graph_inline(c->graph, graph, arguments, &result);
        ++*used;
        return shaped_like(result, x);
    }
    return x;
}

static Value *for_each_query_head(Value *x, Value *q) {
    Value *heads = size_along(q, 1);
    return DO_WITH(REPEAT, x, LATE_ATTR("repeats", DO(TRUNC_DIVIDE, heads, size_along(x, 1))), INT_ATTR("axis", 1));
}

Value *convert_flex_attention(const Conversion *c) {
    jit_dtype dtype = input_of(c, QUERY)->type.dtype;
    Value *q = widened(input_of(c, QUERY)), *k = for_each_query_head(widened(input_of(c, KEY)), q);
    Value *scores = DO(MATMUL, q, DO(MATRIX_TRANSPOSE, k));
    if (!scores) return NULL;
    jit_dtype wide = scores->type.dtype;
    scores = attr_of(c, "scale", NULL).kind ? scaled(scores, real_or(c, "scale", 1))
                                            : times(scores, DO(RSQRT, as_dtype(size_along(q, -1), wide)));
    int used = 0;
    scores = modified(c, "score_mod", as_dtype(scores, dtype_or(c, "softmax_precision", wide)), &used);
    Value *weights = as_dtype(modified(c, "prob_mod", DO(SOFTMAX, scores), &used), wide);
    if (used != c->node->subgraph_count)
        return refuse_node(c, JIT_ERR_FORMAT,
                           "a subgraph must be score_mod or prob_mod, with one input and one output");
    return as_dtype(DO(MATMUL, weights, for_each_query_head(widened(input_of(c, VALUE)), q)), dtype);
}
