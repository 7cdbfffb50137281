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

// Counts a negative bound from the end, and clamps it to [first, first + size].
static Dim clamped_bound(Dim bound, Dim size, int64_t first) {
    if (!dim_less(bound, 0)) return dim_min(bound, dim_add(size, first));
    return dim_less(bound, dim_sub(first, size)) ? dim_of(first) : dim_add(bound, size);
}

SliceRange slice_range(const Node *node, int index) {
    const Type *x = input_type(node, 0);
    const Attr *axes = node_attr(node, "axes"), *steps = node_attr(node, "steps");
    int axis = axes->kind ? wrap_axis(axes->ints[index], x->rank) : index;
    int64_t step = clamp64(steps->kind ? steps->ints[index] : 1, -MAX_ELEMENTS, MAX_ELEMENTS);
    if (!dim_is_known(x->dim[axis])) return (SliceRange){axis, dim_of(0), dim_of(JIT_DYNAMIC), step};
    int64_t first = step < 0 ? -1 : 0; // walking backwards, the bounds are the gaps before elements
    Dim start = clamped_bound(attr_dim(node_attr(node, "starts"), index), x->dim[axis], first);
    Dim end = clamped_bound(attr_dim(node_attr(node, "ends"), index), x->dim[axis], first);
    Dim distance = step < 0 ? dim_sub(start, end) : dim_sub(end, start);
    if (!dim_less(0, distance)) return (SliceRange){axis, dim_of(0), dim_of(0), 1};
    if (step != 1 && !dim_less(abs64(step), distance)) return (SliceRange){axis, start, dim_of(1), 1};
    return (SliceRange){axis, start, dim_ceil_div(distance, abs64(step)), step};
}

void slice_ranges_by_axis(const Node *node, SliceRange *ranges) {
    const Type *x = input_type(node, 0);
    for (int axis = 0; axis < x->rank; axis++) ranges[axis] = (SliceRange){axis, dim_of(0), x->dim[axis], 1};
    for (int i = 0; i < node_attr(node, "starts")->count; i++) {
        SliceRange range = slice_range(node, i);
        ranges[range.axis] = range;
    }
}

void slice_ranges(const Node *node, int64_t *start, int64_t *step) {
    SliceRange ranges[JIT_MAX_RANK];
    slice_ranges_by_axis(node, ranges);
    for (int axis = 0; axis < input_type(node, 0)->rank; axis++) {
        start[axis] = dim_size(ranges[axis].start);
        step[axis] = ranges[axis].step;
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
        steps[window.axis] = dim_less(1, output->dim[window.axis]) ? window.stride : 1;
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
    OpCode op = ops[reduction].combiner;
    if (dtype == JIT_BOOL) return (Scalar){.u = op == OP_MINIMUM};
    double identity = op == OP_MAXIMUM || op == OP_LOGADDEXP ? -INFINITY
                      : op == OP_MINIMUM                     ? INFINITY
                                                             : (double)(op == OP_MULTIPLY);
    return scalar_convert((Scalar){.f = identity}, JIT_F64, dtype);
}

const Op *scatter_combiner(const Node *node) {
    const char *reduction = node_attr(node, "reduction")->string;
    if (!strcmp(reduction, "add")) return &ops[OP_ADD];
    if (!strcmp(reduction, "mul")) return &ops[OP_MULTIPLY];
    if (!strcmp(reduction, "max")) return &ops[OP_MAXIMUM];
    return strcmp(reduction, "min") ? NULL : &ops[OP_MINIMUM];
}
