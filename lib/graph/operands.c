#include "lib/graph/operands.h"

#include "lib/graph/infer/infer.h"

#include <math.h>

uint64_t reduced_axes(const Node *node) {
    const Attr *axis = node_attr(node, "axis");
    int rank = (int)max64(input_type(node, 0)->rank, input_type(node, node->operand_count - 1)->rank);
    if (axis->kind == ATTR_ABSENT) return bit(rank) - 1;
    if (axis->kind == ATTR_INT) return bit(wrap_axis(axis->i, rank));
    uint64_t axes = 0;
    for (int i = 0; i < axis->count; i++) axes |= bit(wrap_axis(axis->ints[i], rank));
    return axes;
}

int node_axis(const Node *node) {
    return wrap_axis(node_attr(node, "axis")->i,
                     node->operand_count ? input_type(node, 0)->rank : node->outputs->type.rank);
}

void permutation(const Node *node, int *axes) {
    const Attr *given = node_attr(node, "axes");
    int rank = input_type(node, 0)->rank;
    for (int i = 0; i < rank; i++) axes[i] = given->kind ? wrap_axis(given->ints[i], rank) : rank - 1 - i;
}

SliceRange slice_range(const Node *node, int index) {
    const Type *x = input_type(node, 0);
    const Attr *axes = node_attr(node, "axes"), *steps = node_attr(node, "steps");
    int axis = axes->kind ? wrap_axis(axes->ints[index], x->rank) : index;
    int64_t size = x->dim[axis], step = clamp64(steps->kind ? steps->ints[index] : 1, -MAX_ELEMENTS, MAX_ELEMENTS);
    if (size < 0) return (SliceRange){axis, 0, step, JIT_DYNAMIC};
    int64_t start = node_attr(node, "starts")->ints[index], end = node_attr(node, "ends")->ints[index];
    int64_t first = step < 0 ? -1 : 0; // walking backwards, the bounds are the gaps before elements
    start = clamp64(start < 0 ? start + size : start, first, first + size);
    end = clamp64(end < 0 ? end + size : end, first, first + size);
    int64_t count = max64(0, ceil_div(step < 0 ? start - end : end - start, abs64(step)));
    return (SliceRange){axis, count ? start : 0, count > 1 ? step : 1, count};
}

void slice_ranges(const Node *node, int64_t *start, int64_t *step) {
    for (int axis = 0; axis < input_type(node, 0)->rank; axis++) {
        start[axis] = 0;
        step[axis] = 1;
    }
    for (int i = 0; i < node_attr(node, "starts")->count; i++) {
        SliceRange range = slice_range(node, i);
        start[range.axis] = range.start;
        step[range.axis] = range.step;
    }
}

WindowAxis window_axis(const Node *node, int index) {
    const Attr *sizes = node_attr(node, "sizes"), *axes = node_attr(node, "axes");
    const Attr *strides = node_attr(node, "strides"), *dilations = node_attr(node, "dilations");
    int rank = input_type(node, 0)->rank;
    return (WindowAxis){axes->kind ? wrap_axis(axes->ints[index], rank) : rank - sizes->count + index,
                        sizes->ints[index], strides->kind ? strides->ints[index] : 1,
                        dilations->kind ? dilations->ints[index] : 1};
}

// An axis of size 1 gets a step of 1, since its own may be too large to multiply by a stride.
void window_walks(const Node *node, int *axes, int64_t *steps) {
    const Type *output = &node->outputs->type;
    int rank = input_type(node, 0)->rank;
    for (int axis = 0; axis < rank; axis++) {
        axes[axis] = axis;
        steps[axis] = 1;
    }
    for (int axis = rank; axis < output->rank; axis++) {
        WindowAxis window = window_axis(node, axis - rank);
        axes[axis] = window.axis;
        steps[axis] = window.size > 1 ? window.dilation : 1;
        steps[window.axis] = output->dim[window.axis] > 1 ? window.stride : 1;
    }
}

Type reduced_domain(const Node *node) {
    Type domain = *input_type(node, 0);
    broadcast_shape(&domain, input_type(node, node->operand_count - 1));
    return domain;
}

void gathered_axes(const Node *node, int *axes) {
    const Attr *given = node_attr(node, "axes");
    for (int i = 0; i < given->count; i++) axes[i] = wrap_axis(given->ints[i], input_type(node, 0)->rank);
}

Scalar reduction_identity(OpCode reduction, jit_dtype dtype) {
    if (dtype == JIT_BOOL) return (Scalar){.u = reduction == OP_MIN};
    double identity = reduction == OP_MAX ? -INFINITY : reduction == OP_MIN ? INFINITY : (double)(reduction == OP_PROD);
    return scalar_convert((Scalar){.f = identity}, JIT_F64, dtype);
}

const Op *scatter_combiner(const Node *node) {
    const char *reduction = node_attr(node, "reduction")->string;
    if (!strcmp(reduction, "add")) return &ops[OP_ADD];
    if (!strcmp(reduction, "mul")) return &ops[OP_MULTIPLY];
    if (!strcmp(reduction, "max")) return &ops[OP_MAXIMUM];
    return strcmp(reduction, "min") ? NULL : &ops[OP_MINIMUM];
}
