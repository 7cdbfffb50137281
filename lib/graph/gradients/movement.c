// The rules of views, joins and slices at run-time offsets: each element of the seed goes back to where it was read.
#include "lib/graph/composites/formula.h"
#include "lib/graph/gradients/rules.h"
#include "lib/graph/offsets.h"

Value *gradient_reshape(Pullback *p) { return with_shape(*p->seeds, input_type(p->node, 0)); }

Value *gradient_permute_dims(Pullback *p) {
    int axes[JIT_MAX_RANK];
    int64_t inverse[JIT_MAX_RANK];
    permutation(p->node, axes);
    for (int axis = 0; axis < input_type(p->node, 0)->rank; axis++) inverse[axes[axis]] = axis;
    return permuted(*p->seeds, inverse);
}

Value *gradient_concat(Pullback *p) {
    int axis = node_axis(p->node);
    for (; p->operands_passed < p->operand; p->operands_passed++)
        p->length_passed = dim_add(p->length_passed, input_type(p->node, p->operands_passed)->dim[axis]);
    return sliced(*p->seeds, axis, p->length_passed, operand_of(p)->type.dim[axis], 1);
}

// ---- Slices

// x from `start` on, in an axis of `size` that is zero elsewhere. What would pass the end is cut off.
static Value *placed(Value *x, int axis, Dim start, Dim size) {
    if (!x) return NULL;
    Dim count = dim_min(x->type.dim[axis], dim_sub(size, start));
    Dim widths[] = {start, count, dim_sub(size, dim_add(start, count))};
    Value *parts[3];
    int used = 0;
    for (int i = 0; i < 3; i++) {
        Type type = x->type;
        type.dim[axis] = widths[i];
        if (i == 1)
            parts[used++] = sliced(x, axis, 0, count, 1);
        else if (!dim_surely_equal(widths[i], 0))
            parts[used++] = broadcast(number_like(x, 0), &type);
    }
    return joined(parts, used, axis);
}

// Merges an axis with the one after it.
static Value *merged(Value *x, int axis) {
    return DO_WITH(FLATTEN, x, INT_ATTR("start_dim", axis), INT_ATTR("end_dim", axis + 1));
}

// Puts step - 1 zeros between the elements.
static Value *dilated(Value *x, int axis, int64_t step) {
    if (!x || step == 1) return x;
    Value *rows = placed(with_new_axes(x, axis + 1, 1), axis + 1, dim_of(0), dim_of(step));
    return sliced(merged(rows, axis), axis, 0, dim_combine(dim_of(1 - step), step, x->type.dim[axis]), 1);
}

Value *gradient_slice(Pullback *p) {
    const Type *x = input_type(p->node, 0);
    Value *g = *p->seeds;
    SliceRange ranges[JIT_MAX_RANK], *first = NULL;
    slice_ranges_by_axis(p->node, ranges);
    for (SliceRange *range = ranges; range < ranges + x->rank; range++) {
        if (range->step < 0) {
            range->start = dim_combine(range->start, range->step, dim_sub(range->count, 1));
            g = DO_WITH(FLIP, g, INT_ATTR("axis", range->axis));
        }
        if (dim_surely_equal(range->count, x->dim[range->axis])) continue;
        g = dilated(g, range->axis, abs64(range->step));
        if (first) g = placed(g, range->axis, range->start, x->dim[range->axis]);
        if (!first) first = range;
    }
    if (!first) return g;
    add_piece(p->adjoint, first->axis, first->start, g);
    return NULL;
}

// ---- Windows

// y[i] = sum over k of x[i - k, k], where i runs along `axis` and k along the last axis.
static Value *overlapped(Value *x, int axis) {
    enum { MOST_SPELLED_OUT = 8 }; // bounds the size of the graph
    if (!x) return NULL;
    int last = x->type.rank - 1;
    int64_t taps = size_at(&x->type, last);
    Dim size = dim_add(x->type.dim[axis], taps - 1);
    if (taps <= MOST_SPELLED_OUT) {
        Value *sum = NULL;
        for (int64_t k = 0; k < taps; k++) {
            Value *term = placed(sliced(x, last, k, 1, 1), axis, dim_of(k), size);
            sum = k ? plus(sum, term) : term;
        }
        return DO_WITH(SQUEEZE, sum, INT_ATTR("axis", last));
    }
    // With taps - 1 rows of zeros on either side, the terms of y[i] are taps - 1 apart in the flattened rows.
    Value *flat =
        merged(with_axis_moved(placed(x, axis, dim_of(taps - 1), dim_add(size, taps - 1)), last, axis + 1), axis);
    flat = DO_WITH(SLICE, flat, INT_ATTR("starts", taps - 1), INT_ATTR("ends", INT64_MAX), INT_ATTR("axes", axis));
    Value *terms = DO_WITH(WINDOW, flat, INT_ATTR("sizes", taps), INT_ATTR("axes", axis), INT_ATTR("strides", taps),
                           INT_ATTR("dilations", taps - 1));
    return reduced(OP_SUM, sliced(terms, axis, 0, size, 1), bit(last), false);
}

// Tap q * stride + r of position p is element (p + q) * stride + r, so each r is a sum of its own with a stride of 1.
static Value *unwindowed(Value *g, WindowAxis window, Dim size) {
    if (!g) return NULL;
    int last = g->type.rank - 1;
    int64_t span = (window.size - 1) * window.dilation + 1;
    int64_t stride = dim_equal(g->type.dim[window.axis], 1) ? span : window.stride, rounds = ceil_div(span, stride);
    g = placed(dilated(g, last, window.dilation), last, dim_of(0), dim_of(rounds * stride));
    g = with_axis_moved(with_axis_split(g, last, rounds), last + 1, window.axis + 1);
    return placed(merged(overlapped(g, window.axis), window.axis), window.axis, dim_of(0), size);
}

Value *gradient_window(Pullback *p) {
    Value *g = *p->seeds;
    for (int i = node_attr(p->node, "sizes")->count - 1; i >= 0; i--) {
        WindowAxis window = window_axis(p->node, i);
        g = unwindowed(g, window, input_type(p->node, 0)->dim[window.axis]);
    }
    return g;
}

// ---- At the node's run-time offsets. With a `part` it writes that, and otherwise it reads.

static Value *at_offsets(const Node *node, Value *whole, Value *part) {
    Value *operands[2 + JIT_MAX_RANK] = {whole, part};
    int64_t sizes[JIT_MAX_RANK];
    int first = part ? 2 : 1, count = offset_count(node);
    for (int i = 0; i < count; i++) {
        operands[first + i] = node_input(node, first_offset(node) + i);
        sizes[i] = size_at(slice_type(node), offset_axis(node, i));
    }
    Attr attrs[] = {*node_attr(node, "axes"), *node_attr(node, "from_end"), INTS_ATTR("sizes", sizes, count)};
    return formula_apply(part ? OP_UPDATE_SLICE : OP_DYNAMIC_SLICE, operands, first + count, attrs, part ? 2 : 3);
}

Value *gradient_dynamic_slice(Pullback *p) {
    Value *total = take_total(p->adjoint);
    return at_offsets(p->node, total, plus(at_offsets(p->node, total, NULL), *p->seeds));
}

Value *gradient_update_slice(Pullback *p) {
    return at_offsets(p->node, *p->seeds, p->operand ? NULL : zeros_like(node_input(p->node, 1)));
}
