// ONNX's reductions, and the softmaxes and losses that are made of them.
#include "lib/formats/onnx/converters.h"

Attr axes_from(const Conversion *c, Value *x, int64_t first) {
    if (first >= 0 && first <= x->type.rank) {
        int count = x->type.rank - (int)first;
        int64_t *axes = NEW(c->graph->arena, int64_t, count);
        for (int i = 0; i < count; i++) axes[i] = first + i;
        return INTS_ATTR("axis", axes, count);
    }
    Attr stop = first < 0 ? INT_ATTR("stop", 0) : LATE_ATTR("stop", rank_of(x));
    return LATE_ATTR("axis", APPLY_WITH(c->graph, OP_ARANGE, NULL, 0, ATTRS(INT_ATTR("start", first), stop)));
}

static Attr all_if_empty(Attr axes) { return axes.kind == ATTR_INTS && !axes.count ? (Attr){.name = axes.name} : axes; }

// To ONNX an empty list means every axis, unless it says otherwise.
static Attr axes_to_reduce(const Conversion *c) {
    Attr axes = input_or_attr(c, 1, "axes", "axis");
    if (flag_or(c, "noop_with_empty_axes", false)) return axes.kind ? axes : INTS_ATTR("axis", NULL, 0);
    if (axes.kind != ATTR_LATE) return all_if_empty(axes);
    if (type_is_static(&axes.tensor->type)) return type_elements(&axes.tensor->type) ? axes : (Attr){.name = "axis"};
    Value *empty = as_dtype(DO(LOGICAL_NOT, as_dtype(DO(SIZE, axes.tensor), JIT_BOOL)), JIT_I64);
    Value *all = indices_below(times(empty, rank_of(input_of(c, 0))));
    return LATE_ATTR("axis", DO(CONCAT, axes.tensor, all));
}

Value *convert_reduction(const Conversion *c) {
    Value *x = input_of(c, 0);
    jit_dtype dtype = x->type.dtype;
    bool logs = is_op(c, "ReduceLogSum"), squares = is_op(c, "ReduceSumSquare");
    if (dtype_in(dtype, INTEGERS) && (logs || ops[c->code].dtypes == FLOATS)) x = as_dtype(x, JIT_F64);
    if (logs || squares) x = widened(x);
    if (squares) x = times(x, x);
    if (is_op(c, "ReduceL1")) x = DO(ABS, x);
    x = formula_apply(c->code, VALUES(x),
                      ATTRS(axes_to_reduce(c), BOOL_ATTR("keepdims", flag_or(c, "keepdims", true))));
    return as_dtype(logs ? DO(LOG, x) : x, dtype);
}

Value *convert_mvn(const Conversion *c) {
    static const int64_t all_but_channels[] = {0, 2, 3};
    Attr axes = attr_of(c, "axes", "axis");
    axes = axes.kind ? all_if_empty(axes) : INTS_ATTR("axis", all_but_channels, 3);
    Value *x = widened(input_of(c, 0)), *centred = minus(x, DO_WITH(MEAN, x, axes, KEEPDIMS));
    Value *spread = shifted(DO_WITH(STD, x, axes, KEEPDIMS), real_or(c, "epsilon", 1e-9));
    return as_dtype(over(centred, spread), input_of(c, 0)->type.dtype);
}

Value *convert_global_pool(const Conversion *c) {
    Attr axes = axes_from(c, input_of(c, 0), 2);
    if (c->code == OP_VECTOR_NORM) return apply_to_inputs(c, ATTRS(axes, KEEPDIMS, attr_of(c, "p", "ord")));
    return apply_to_inputs(c, ATTRS(axes, KEEPDIMS));
}

// ONNX holds results near 0 to a relative error, where our log_softmax has an absolute one. Each maximum adds 1 to the
// sum, which would swallow the small terms that are its own result, so the ones are counted apart.
static Value *log_softmax(Value *x, Attr axis) {
    Value *wide = widened(x), *below = minus(wide, DO_WITH(MAX, wide, axis, KEEPDIMS));
    Value *terms = DO(EXP, below), *ones = DO(FLOOR, terms);
    Value *small = DO_WITH(SUM, minus(terms, ones), axis, KEEPDIMS);
    Value *excess = plus(small, shifted(DO_WITH(SUM, ones, axis, KEEPDIMS), -1));
    return x ? as_dtype(minus(below, DO(LOG1P, excess)), x->type.dtype) : NULL;
}

static Value *softmax_along(const Conversion *c, Value *x, int64_t axis) {
    return c->code == OP_SOFTMAX ? DO_WITH(SOFTMAX, x, INT_ATTR("axis", axis)) : log_softmax(x, INT_ATTR("axis", axis));
}

// Before opset 13 it covers the axis and all those after it.
Value *convert_softmax(const Conversion *c) {
    Value *x = input_of(c, 0);
    int64_t axis = int_or(c, "axis", c->node->opset < 13 ? 1 : -1);
    if (c->node->opset >= 13 || axis == -1 || (axis >= 0 && axis == x->type.rank - 1)) return softmax_along(c, x, axis);
    return shaped_like(softmax_along(c, DO_WITH(FLATTEN, x, INT_ATTR("start_dim", axis)), -1), x);
}

// NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which takes the logarithms itself.
Value *convert_loss(const Conversion *c) {
    jit_dtype dtype = input_of(c, 0)->type.dtype;
    Value *logs = widened(input_of(c, 0)), *labels = as_dtype(input_of(c, 1), JIT_I64), *counts = NULL;
    if (c->code == OP_LOG_SOFTMAX) {
        logs = log_softmax(logs, INT_ATTR("axis", 1));
        set_output(c, 1, as_dtype(logs, dtype));
    }
    Value *first_class = DO_WITH(SQUEEZE, part_of(logs, 1, 0, 1), INT_ATTR("axis", 1));
    labels = shaped_like(labels, first_class);
    if (attr_of(c, "ignore_index", NULL).kind) {
        counts = DO(NOT_EQUAL, labels, integer(c, int_or(c, "ignore_index", 0)));
        labels = DO(WHERE, counts, labels, number_like(labels, 0));
    }
    Value *weights = input_of(c, 2) ? DO(TAKE, widened(input_of(c, 2)), labels) : number_like(logs, 1);
    Value *picked =
        formula_apply(OP_TAKE_ALONG_AXIS, VALUES(logs, with_axis_at(labels, 1)), ATTRS(INT_ATTR("axis", 1)));
    Value *loss = times(DO(NEGATIVE, DO_WITH(SQUEEZE, picked, INT_ATTR("axis", 1))), weights);
    if (counts) loss = DO(WHERE, counts, loss, number_like(loss, 0));
    if (counts) weights = DO(WHERE, counts, weights, number_like(loss, 0));
    enum { MEAN, SUM, NONE } reduction = choice_of(c, "reduction", WORDS("mean", "sum", "none"));
    if (reduction == MEAN && !counts && !input_of(c, 2)) return as_dtype(DO(MEAN, loss), dtype);
    if (reduction != NONE) loss = DO(SUM, loss);
    return as_dtype(reduction == MEAN ? over(loss, DO(SUM, weights)) : loss, dtype);
}
