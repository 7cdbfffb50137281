// Composites over reductions: moments, norms of vectors, searches and softmax.
#include "lib/graph/composites/formula.h"

#include <float.h>
#include <math.h>

static bool keeps(const Node *node) { return int_attr(node, "keepdims"); }
static Value *reduced_as(const Node *node, OpCode code, Value *x) {
    return reduced(code, x, reduced_axes(node), keeps(node));
}

DEFINITION(mean) { return averaged(wide_operand(node), reduced_axes(node), keeps(node)); }

// Two passes: mean(x^2) - mean(x)^2 would cancel when the mean is large.
static Value *variance(const Node *node) {
    Value *x = wide_operand(node);
    uint64_t axes = reduced_axes(node);
    Value *deviation = minus(x, averaged(x, axes, true));
    Value *sum = reduced_as(node, OP_SUM, times(deviation, deviation));
    Dim count = dim_over(input_type(node, 0), axes);
    double correction = real_attr(node, "correction");
    if (correction == 0 || correction == 1) // the usual ones, which need not ask for the count
        return over(sum, size_like(x, dim_max(dim_sub(count, (int64_t)correction), dim_of(0))));
    return over(sum, number_like(x, fmax((double)dim_size(count) - correction, 0)));
}

DEFINITION(var) { return variance(node); }
DEFINITION(std) { return DO(SQRT, variance(node)); }

// m + log(sum(e^(x - m))) for the maximum m. An infinite m is left out, since inf - inf is NaN.
DEFINITION(logsumexp) {
    Value *x = wide_operand(node);
    Value *top = reduced(OP_MAX, x, reduced_axes(node), true);
    Value *finite = DO(ISFINITE, top);
    top = DO(WHERE, finite, top, number_like(x, 0));
    Value *sum = reduced(OP_SUM, DO(EXP, minus(x, top)), reduced_axes(node), true);
    return with_shape(plus(DO(LOG, sum), top), &node->outputs->type);
}

static Value *norm(Value *x, double order, uint64_t axes, bool keepdims) {
    if (order == 2) return DO(SQRT, reduced(OP_SUM, times(x, x), axes, keepdims));
    if (order == 0) return reduced(OP_SUM, x ? as_dtype(as_dtype(x, JIT_BOOL), x->type.dtype) : NULL, axes, keepdims);
    Value *magnitude = DO(ABS, x);
    if (order == 1) return reduced(OP_SUM, magnitude, axes, keepdims);
    if (isinf(order)) return DO(RELU, reduced(order > 0 ? OP_MAX : OP_MIN, magnitude, axes, keepdims)); // 0 if empty
    Value *sum = reduced(OP_SUM, DO(POW, magnitude, number_like(x, order)), axes, keepdims);
    return DO(POW, sum, number_like(x, 1 / order));
}

DEFINITION(vector_norm) { return norm(wide_operand(node), real_attr(node, "ord"), reduced_axes(node), keeps(node)); }

// A division, because the reciprocal of a tiny norm overflows.
DEFINITION(normalize) {
    Value *x = wide_operand(node);
    Value *length = norm(x, real_attr(node, "ord"), reduced_axes(node), true);
    Value *vanishes = DO(EQUAL, length, number_like(x, 0));
    return over(x, DO(WHERE, vanishes, number_like(x, INFINITY), length));
}

static Value *below_maximum(const Node *node) {
    Value *x = wide_operand(node);
    return minus(x, reduced(OP_MAX, x, reduced_axes(node), true));
}

// The sum is at least 1, so its reciprocal is safe.
DEFINITION(softmax) {
    Value *weight = DO(EXP, below_maximum(node));
    return times(weight, DO(RECIPROCAL, reduced(OP_SUM, weight, reduced_axes(node), true)));
}

// Unless a row is all -inf, its maximum is finite or NaN, and its sum at least 1.
DEFINITION(safe_softmax) {
    Value *x = wide_operand(node), *top = reduced(OP_MAX, x, reduced_axes(node), true);
    top = DO(MAXIMUM, top, number_like(top, input_type(node, 0)->dtype == JIT_F64 ? -DBL_MAX : -FLT_MAX));
    Value *weight = DO(EXP, minus(x, top)), *sum = reduced(OP_SUM, weight, reduced_axes(node), true);
    return times(weight, DO(RECIPROCAL, DO(MAXIMUM, sum, number_like(sum, 1))));
}

DEFINITION(log_softmax) {
    Value *x = below_maximum(node);
    return minus(x, DO(LOG, reduced(OP_SUM, DO(EXP, x), reduced_axes(node), true)));
}

jit_status infer_truth(Node *node) {
    TRY(infer_reduction(node));
    node->outputs->type.dtype = JIT_BOOL;
    return JIT_OK;
}

DEFINITION(any) { return reduced_as(node, OP_MAX, as_dtype(node_input(node, 0), JIT_BOOL)); }
DEFINITION(all) { return reduced_as(node, OP_MIN, as_dtype(node_input(node, 0), JIT_BOOL)); }

jit_status infer_search(Node *node) {
    TRY(infer_reduction(node));
    node->outputs->type.dtype = JIT_I64;
    const Type *x = input_type(node, 0);
    if (shape_must_wait(node) || !dim_equal(dim_over(x, reduced_axes(node)), 0)) return JIT_OK;
    return fail_at(node, JIT_ERR_SHAPE, "there is nothing to choose from in %s", show(x).text);
}

// The least or the greatest `index` at which x is `top`, or else `none`. With a NaN about, `top` is NaN.
static Value *index_of(Value *top, Value *x, int axis, Value *index, OpCode choice, Dim none) {
    if (!x) return NULL;
    Value *found = DO(EQUAL, x, top);
    if (dtype_in(x->type.dtype, FLOATS)) found = DO(LOGICAL_OR, found, DO(ISNAN, x));
    return reduced(choice, DO(WHERE, found, index, size_like(index, none)), bit(axis), true);
}

static Value *narrow_positions(Dim size, const Value *x, int axis) {
    Value *indices = positions(x->producer->graph, x->type.rank, axis, size);
    return as_dtype(indices, dim_less(INT32_MAX, size) ? JIT_I64 : JIT_I32);
}

// The block that is read again costs several times as much for each element, so it must be a small share of the axis.
enum { SEARCH_BLOCK = 128, FEWEST_SEARCH_BLOCKS = 20 };

// Reads a long axis only once: finds the first block that holds the extreme, and looks through that. The last block is
// moved back to end with the axis, and is the one chosen if no other matches.
static Value *search_by_blocks(Value *x, int axis, OpCode extreme) {
    Dim size = x->type.dim[axis], count = dim_div(size, SEARCH_BLOCK), last_start = dim_sub(size, SEARCH_BLOCK);
    Value *blocks =
        DO_WITH(WINDOW, x, INT_ATTR("sizes", SEARCH_BLOCK), INT_ATTR("axes", axis), INT_ATTR("strides", SEARCH_BLOCK));
    Value *tops = reduced(extreme, blocks, bit(x->type.rank), false);
    Value *last_top = reduced(extreme, sliced(x, axis, last_start, SEARCH_BLOCK, 1), bit(axis), true);
    Value *top =
        formula_apply(ops[extreme].combiner, VALUES(reduced(extreme, tops, bit(axis), true), last_top), NULL, 0);
    Value *start = as_dtype(index_of(top, tops, axis, narrow_positions(count, x, axis), OP_MIN, count), JIT_I64);
    start = DO(MINIMUM, scaled(start, SEARCH_BLOCK), size_like(start, last_start));
    Value *within = positions(x->producer->graph, x->type.rank, axis, SEARCH_BLOCK);
    Value *block = formula_apply(OP_GATHER, VALUES(x, plus(start, within)), ATTRS(INT_ATTR("axes", axis)));
    Value *offset = index_of(top, block, axis, as_dtype(within, JIT_I32), OP_MIN, dim_of(SEARCH_BLOCK));
    return plus(start, as_dtype(offset, JIT_I64));
}

static Value *search(const Node *node, OpCode extreme) {
    const Type *type = input_type(node, 0);
    bool flat = !node_attr(node, "axis")->kind, last = int_attr(node, "last");
    Dim size = dim_over(type, reduced_axes(node));
    int axis = flat ? 0 : node_axis(node);
    Value *x = flat ? with_shape(node_input(node, 0), &SHAPE(size)) : node_input(node, 0);
    if (!x) return NULL;
    if (!last && type->dtype != JIT_BOOL && x->type.rank < JIT_MAX_RANK &&
        !dim_less(size, SEARCH_BLOCK * FEWEST_SEARCH_BLOCKS))
        return with_shape(search_by_blocks(x, axis, extreme), &node->outputs->type);
    Value *top = reduced(extreme, x, bit(axis), true);
    Value *index =
        index_of(top, x, axis, narrow_positions(size, x, axis), last ? OP_MAX : OP_MIN, last ? dim_of(0) : size);
    return with_shape(index, &node->outputs->type);
}

DEFINITION(argmax) { return search(node, OP_MAX); }
DEFINITION(argmin) { return search(node, OP_MIN); }
