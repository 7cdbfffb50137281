// A quantized model is mostly written in floats, with `dequantize` before each layer and `quantize` after it. These
// rules move the scales out of the products, which then sum integers:
//
//     sum(sa (a - za) sb (b - zb)) = sa sb sum((a - za) (b - zb))
//
// That sum is exact, where one of floats would round each term. What follows it is elementwise, and joins its kernel.
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"
#include "lib/graph/composites/formula.h"

enum { X, SCALE, ZERO_POINT };

static bool is_one_number(const Value *value) {
    return type_is_fixed(&value->type) && type_elements(&value->type) == 1;
}

static bool has_one_scale(const Node *node) {
    for (int i = SCALE; i < node->operand_count; i++)
        if (!is_one_number(node_input(node, i))) return false;
    return true;
}

// From 8 bits to f32, with no blocks. A half would round each element, which an integer product cannot.
static bool is_dequantized(const Value *value) {
    const Node *node = value->producer;
    return node_is(node, OP_DEQUANTIZE) && is_static(value) && value->type.dtype == JIT_F32 &&
           dtype_size(input_type(node, X)->dtype) == 1 && !int_attr(node, "block_size") &&
           input_type(node, node->operand_count > ZERO_POINT ? ZERO_POINT : X)->dtype == input_type(node, X)->dtype;
}

static Value *zero_point_of(const Node *node) {
    return node->operand_count > ZERO_POINT ? node_input(node, ZERO_POINT) : number_like(node_input(node, X), 0);
}

// Ready to broadcast along an axis that has so many after it.
static Value *scale_of(const Node *node, int later_axes) {
    Value *scale = as_dtype(node_input(node, SCALE), JIT_F32);
    return is_one_number(node_input(node, SCALE)) ? with_shape(scale, &(Type){0}) : with_new_axes(scale, 1, later_axes);
}

// ---- Moving the integers, not the floats

static int place_after(const Node *transpose, int axis) {
    int rank = transpose->outputs->type.rank, axes[JIT_MAX_RANK], place = 0;
    if (node_is(transpose, OP_MATRIX_TRANSPOSE)) return axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    permutation(transpose, axes);
    while (axes[place] != axis) place++;
    return place;
}

// transpose(dequantize(x)) = dequantize(transpose(x))
static Value *rewrite_transpose(const Match *match) {
    const Node *transpose = match->root->producer, *node = node_input(transpose, 0)->producer;
    Value *operands[] = {apply_like(transpose, VALUES(node_input(node, X))), node_input(node, SCALE),
                         zero_point_of(node)};
    int axis = has_one_scale(node) ? 0 : place_after(transpose, node_axis(node));
    return formula_apply(OP_DEQUANTIZE, operands, COUNT_OF(operands),
                         ATTRS(INT_ATTR("axis", axis), DTYPE_ATTR("dtype", JIT_F32)));
}

// No product of such a scale and a byte overflows or underflows.
static bool is_ordinary_scale(const Value *scale) {
    return scale->type.dtype == JIT_F32 && is_uniform(scale) && uniform_number(scale) > 0x1p-100 &&
           uniform_number(scale) < 0x1p100;
}

static bool is_undone_by(const Node *dequantize, const Node *quantize) {
    if (!has_one_scale(dequantize) || !has_one_scale(quantize) || dequantize->operand_count != quantize->operand_count)
        return false;
    for (int i = SCALE; i < quantize->operand_count; i++) {
        const Value *first = node_input(dequantize, i), *second = node_input(quantize, i);
        if (!is_uniform(first) || !is_uniform(second) || uniform_number(first) != uniform_number(second)) return false;
    }
    return is_ordinary_scale(node_input(dequantize, SCALE)) && is_ordinary_scale(node_input(quantize, SCALE)) &&
           input_type(dequantize, X)->dtype == quantize->outputs->type.dtype;
}

// These choose among their operand's elements, by position or by an order that a positive scale keeps.
static bool is_chosen_from_dequantized(const Value *value) {
    const Node *node = value->producer;
    bool chooses = node_is(node, OP_MAX_POOL) || node_is(node, OP_FLATTEN) || node->op->fuses_as == VIEW;
    return chooses && node->output_count == 1 && is_static(value) && is_dequantized(node_input(node, 0));
}

static bool is_dequantized_or_chosen(const Value *value) {
    return is_dequantized(value) || is_chosen_from_dequantized(value);
}

static Verdict verify_round_trip(const Match *match) {
    const Node *quantize = match->root->producer;
    const Value *x = node_input(quantize, X);
    if (!is_static(match->root) || !is_dequantized_or_chosen(x)) return REFUSE("its operand was not dequantized");
    if (!is_dequantized(x)) x = node_input(x->producer, 0);
    return ACCEPT_IF(is_undone_by(x->producer, quantize), "the scales or zero points may differ");
}

// quantize(choose(dequantize(x))) = choose(x)
static Value *rewrite_round_trip(const Match *match) {
    const Node *inner = node_input(match->root->producer, X)->producer;
    if (node_is(inner, OP_DEQUANTIZE)) return node_input(inner, X);
    return apply_like(inner, VALUES(node_input(node_input(inner, 0)->producer, X)));
}

// ---- Products

static const Node *dequantization(const Match *match, int operand) {
    return node_input(match->root->producer, operand)->producer;
}

// `kept` is the axis of each operand along which its scale may vary, or -1.
static Verdict verify_product(const Match *match, const int *kept, Dim depth) {
    for (int i = 0; i < 2; i++) {
        const Node *node = dequantization(match, i);
        if (!has_one_scale(node) && node_axis(node) != kept[i]) return REFUSE("a scale varies within a sum");
    }
    return ACCEPT_IF(dim_less(depth, INT32_MAX / (UINT8_MAX * UINT8_MAX)), "a sum could overflow an i32");
}

static Value *integer_product(const Match *match, OpCode code, const Attr *attrs, int attr_count) {
    const Node *a = dequantization(match, 0), *b = dequantization(match, 1);
    Value *operands[] = {node_input(a, X), node_input(b, X), zero_point_of(a), NULL};
    operands[3] = zero_point_of(b);
    return as_dtype(formula_apply(code, operands, COUNT_OF(operands), attrs, attr_count), JIT_F32);
}

static Verdict verify_matmul(const Match *match) {
    const Type *a = input_type(match->root->producer, 0), *b = input_type(match->root->producer, 1);
    bool are_matrices = a->rank > 1 && b->rank > 1;
    return verify_product(match, (int[]){are_matrices ? a->rank - 2 : -1, b->rank > 1 ? b->rank - 1 : -1},
                          a->dim[a->rank - 1]);
}

static Value *rewrite_matmul(const Match *match) {
    Value *sums = integer_product(match, OP_MATMUL_INTEGER, NULL, 0), *rows = scale_of(dequantization(match, 0), 1);
    return times(sums, times(rows, scale_of(dequantization(match, 1), 0)));
}

static Verdict verify_conv(const Match *match) {
    const Node *conv = match->root->producer;
    if (!is_static(match->root)) return NOT_STATIC;
    if (!is_dequantized(node_input(conv, 0)) || !is_dequantized(node_input(conv, 1)))
        return REFUSE("an operand is not dequantized from 8 bits");
    if (!attr_is(conv, "padding_mode", "zeros")) return REFUSE("it does not pad with zeros");
    const Type *weight = input_type(conv, 1);
    return verify_product(match, (int[]){-1, 0}, dim_over(weight, axes_between(1, weight->rank)));
}

static Value *rewrite_conv(const Match *match) {
    const Node *conv = match->root->producer;
    int spatial = match->root->type.rank - 2;
    Value *sums =
        integer_product(match, OP_CONV_INTEGER,
                        ATTRS(*node_attr(conv, "strides"), *node_attr(conv, "pads"), *node_attr(conv, "dilations"),
                              *node_attr(conv, "auto_pad"), *node_attr(conv, "groups")));
    Value *scale = scale_of(dequantization(match, 0), 0);
    Value *y = times(sums, times(scale, scale_of(dequantization(match, 1), spatial)));
    return conv->operand_count > 2 ? plus(y, with_new_axes(node_input(conv, 2), 1, spatial)) : y;
}

// ---- Requantizing

enum { SUMS, FACTOR, BIAS };

static bool is_integer_product(const Value *value) {
    return node_is(value->producer, OP_MATMUL_INTEGER) || node_is(value->producer, OP_CONV_INTEGER);
}

#define SCALED_SUMS PAT(OP_MULTIPLY, AS(SUMS, PAT(OP_ASTYPE, WHEN(is_integer_product))), ANY(FACTOR))
#define QUANTIZED(x) PAT(OP_QUANTIZE, x, WHEN(is_ordinary_scale), NULL)

static Verdict verify_requantization(const Match *match) {
    const Node *quantize = match->root->producer;
    if (!is_static(match->root) || !has_one_scale(quantize) || match->at[SUMS]->type.dtype != JIT_F32)
        return REFUSE("it is not one scale for sums in f32");
    bool is_shared = !has_one_use(node_input(quantize, X));
    bool is_large = match->at[BIAS] && type_surely_same_shape(&match->at[BIAS]->type, &match->root->type);
    return ACCEPT_IF(!is_shared && !is_large, "it would save no division");
}

// (sums factor + bias) / scale = sums (factor / scale) + bias / scale, which divides once for each channel.
static Value *rewrite_requantization(const Match *match) {
    const Node *quantize = match->root->producer;
    Value *scale = scale_of(quantize, 0), *steps = times(match->at[SUMS], over(match->at[FACTOR], scale));
    if (match->at[BIAS]) steps = plus(steps, over(match->at[BIAS], scale));
    Value *one = graph_number(match->root->producer->graph, JIT_F32, 1);
    return apply_like(quantize, VALUES(steps, one, node_input(quantize, ZERO_POINT)));
}

static const Rule rules[] = {
    {"transpose-integers", PAT(OP_MATRIX_TRANSPOSE, WHEN(is_dequantized)), verify_static, .rewrite = rewrite_transpose},
    {"permute-integers", PAT(OP_PERMUTE_DIMS, WHEN(is_dequantized)), verify_static, .rewrite = rewrite_transpose},
    {"integer-matmul", PAT(OP_MATMUL, WHEN(is_dequantized), WHEN(is_dequantized)), verify_matmul,
     .rewrite = rewrite_matmul},
    {"integer-conv", MADE_BY(OP_CONV), verify_conv, .rewrite = rewrite_conv},
    {"quantize-back", MADE_BY(OP_QUANTIZE), verify_round_trip, .rewrite = rewrite_round_trip},
    {"requantize", QUANTIZED(SCALED_SUMS), verify_requantization, .rewrite = rewrite_requantization},
    {"requantize-biased", QUANTIZED(PAT(OP_ADD, SCALED_SUMS, ANY(BIAS))), verify_requantization,
     .rewrite = rewrite_requantization},
};
static const RuleSet quantized_rules = {rules, COUNT_OF(rules)};

const Pass quantized_pass = REWRITE_PASS("quantized", &quantized_rules);
