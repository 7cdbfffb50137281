// Composites that are views: other ways to say reshape, broadcast, permute and slice.
#include "lib/graph/composites/formula.h"

#include <inttypes.h>

DEFINITION(as_reshape) { return with_shape(node_input(node, 0), &node->outputs->type); }

jit_status infer_squeeze(Node *node) {
    const Type *x = input_type(node, 0);
    bool chosen = node_attr(node, "axis")->kind;
    TRY(check_axes(node, "axis", x->rank));
    Type *output = make_unknown_output(node, x->dtype, JIT_DYNAMIC);
    if (shape_must_wait(node) || (!chosen && !type_is_static(x))) return JIT_OK;
    output->rank = 0;
    uint64_t axes = reduced_axes(node);
    for (int axis = 0; axis < x->rank; axis++) {
        bool dropped = chosen ? axes & bit(axis) : dim_equal(x->dim[axis], 1);
        if (!dropped)
            output->dim[output->rank++] = x->dim[axis];
        else if (!may_be_equal(x->dim[axis], dim_of(1)))
            return fail_at(node, JIT_ERR_SHAPE, "axis %d of %s is not of size 1", axis, show(x).text);
    }
    return JIT_OK;
}

jit_status infer_expand_dims(Node *node) {
    const Type *x = input_type(node, 0);
    const Attr *given = node_attr(node, "axis");
    Type *output = make_unknown_output(node, x->dtype, JIT_DYNAMIC);
    if (shape_must_wait(node)) return JIT_OK;
    TRY(check_rank_limit(node, (int64_t)x->rank + given->count));
    output->rank = x->rank + given->count;
    TRY(check_axes(node, "axis", output->rank));
    uint64_t added = 0;
    for (int i = 0; i < given->count; i++) added |= bit(wrap_axis(given->ints[i], output->rank));
    for (int axis = 0, old = 0; axis < output->rank; axis++)
        output->dim[axis] = added & bit(axis) ? dim_of(1) : x->dim[old++];
    return JIT_OK;
}

jit_status infer_flatten(Node *node) {
    Type x = *input_type(node, 0), *output = make_unknown_output(node, x.dtype, JIT_DYNAMIC);
    if (shape_must_wait(node)) return JIT_OK;
    if (!x.rank) x.dim[x.rank++] = dim_of(1);
    TRY(check_axes(node, "start_dim", x.rank));
    TRY(check_axes(node, "end_dim", x.rank));
    int first = wrap_axis(int_attr(node, "start_dim"), x.rank), last = wrap_axis(int_attr(node, "end_dim"), x.rank);
    if (first > last) return fail_at(node, JIT_ERR_ARGUMENT, "start_dim comes after end_dim");
    *output = x;
    if (first < last) output->dim[first] = dim_over(&x, axes_between(first, last + 1));
    output->rank = first + 1;
    for (int axis = last + 1; axis < x.rank; axis++) output->dim[output->rank++] = x.dim[axis];
    return JIT_OK;
}

jit_status infer_expand(Node *node) {
    const Type *x = input_type(node, 0);
    TRY(make_output_of_shape(node, x->dtype, -1));
    Type *output = &node->outputs->type, asked = *output;
    for (int axis = 0; axis < output->rank && !has_late_attr(node); axis++)
        if (dim_less(output->dim[axis], 0)) output->dim[axis] = dim_of(1);
    return broadcast_shape(output, x) ? JIT_OK : fail_on_shapes(node, "shapes do not broadcast", x, &asked);
}

DEFINITION(expand) { return broadcast(node_input(node, 0), &node->outputs->type); }

jit_status infer_matrix_transpose(Node *node) {
    const Type *x = input_type(node, 0);
    TRY(check_matrices(node, 0));
    Type *output = make_output(node, x);
    for (int back = 1; back <= 2 && x->rank > 0; back++) output->dim[x->rank - back] = x->dim[x->rank - 3 + back];
    return JIT_OK;
}

DEFINITION(matrix_transpose) {
    int last = input_type(node, 0)->rank - 1;
    return with_axis_moved(node_input(node, 0), last, last - 1);
}

DEFINITION(flip) {
    const Dim *dim = input_type(node, 0)->dim;
    Value *x = node_input(node, 0);
    EACH_BIT (axis, reduced_axes(node)) x = sliced(x, axis, dim_sub(dim[axis], 1), dim[axis], -1);
    return x;
}

jit_status infer_blocks(Node *node) {
    const Type *x = input_type(node, 0);
    Type *output = make_unknown_output(node, x->dtype, 4);
    if (shape_must_wait(node)) return JIT_OK;
    int64_t block = int_attr(node, "block_size");
    bool fits = x->rank == 4 && block > 0 && block <= INT32_MAX;
    output->dim[0] = x->dim[0];
    for (int axis = 1; fits && axis < 4; axis++) {
        int64_t factor = axis == 1 ? block * block : block;
        bool shrinks = (axis == 1) == node_is(node, OP_DEPTH_TO_SPACE);
        fits = !shrinks || may_divide(x->dim[axis], factor);
        if (dim_is_known(x->dim[axis]))
            output->dim[axis] = shrinks ? dim_div(x->dim[axis], factor) : dim_mul(x->dim[axis], factor);
    }
    return fits ? JIT_OK
                : fail_at(node, JIT_ERR_SHAPE, "%s is not [N, C, H, W] in blocks of %" PRId64, show(x).text, block);
}

static Value *shuffled(const Node *node, const Type *shape, const int64_t *axes) {
    Value *blocks = with_shape(node_input(node, 0), shape);
    return with_shape(DO_WITH(PERMUTE_DIMS, blocks, INTS_ATTR("axes", axes, 6)), &node->outputs->type);
}

DEFINITION(depth_to_space) {
    const Dim *x = input_type(node, 0)->dim, b = dim_of(int_attr(node, "block_size")), c = node->outputs->type.dim[1];
    if (attr_is(node, "mode", "DCR"))
        return shuffled(node, &SHAPE(x[0], b, b, c, x[2], x[3]), (int64_t[]){0, 3, 4, 1, 5, 2});
    return shuffled(node, &SHAPE(x[0], c, b, b, x[2], x[3]), (int64_t[]){0, 1, 4, 2, 5, 3});
}

DEFINITION(space_to_depth) {
    const Dim *x = input_type(node, 0)->dim, b = dim_of(int_attr(node, "block_size"));
    return shuffled(node, &SHAPE(x[0], x[1], dim_div(x[2], b), b, dim_div(x[3], b), b),
                    attr_is(node, "mode", "DCR") ? (int64_t[]){0, 3, 5, 1, 2, 4} : (int64_t[]){0, 1, 3, 5, 2, 4});
}

// The number of parts cannot wait for run time.
static int64_t count_parts(const Node *node) {
    const Attr *sections = node_attr(node, "sections"), *sizes = node_attr(node, "sizes");
    if (sections->kind) return sections->kind == ATTR_INT ? sections->i : 0;
    if (sizes->kind != ATTR_LATE) return sizes->count;
    const Type *list = input_type(node, (int)sizes->i);
    return type_is_static(list) ? type_elements(list) : 0;
}

static jit_status size_parts(Node *node) {
    const Type *x = input_type(node, 0);
    const Attr *sizes = node_attr(node, "sizes");
    int axis = node_axis(node), count = node->output_count;
    if (sizes->kind && sizes->count != count)
        return fail_at(node, JIT_ERR_ARGUMENT, "there are %d sizes for %d sections", sizes->count, count);
    Dim left = x->dim[axis];
    bool known = dim_is_known(left), fits = true;
    for (int i = 0; fits && i < count; i++) {
        Dim size = sizes->kind ? attr_dim(sizes, i)
                   : known     ? dim_min(left, dim_ceil_div(x->dim[axis], count))
                               : dim_of(JIT_DYNAMIC);
        fits = !sizes->kind || (!dim_less(size, 0) && (!known || !dim_less(left, size)));
        if (known && fits) left = dim_sub(left, size);
        node->outputs[i].type = *x;
        node->outputs[i].type.dim[axis] = size;
    }
    if (fits && (!known || dim_equal(left, 0))) return JIT_OK;
    return fail_at(node, JIT_ERR_SHAPE, "the sizes do not add up to axis %d of %s", axis, show(x).text);
}

jit_status infer_split(Node *node) {
    const Type *x = input_type(node, 0);
    int64_t count = count_parts(node);
    if (count < 1 || count > MAX_OPERATORS)
        return fail_at(node, JIT_ERR_ARGUMENT, "needs sections or sizes, for a fixed number of parts from 1 to %d",
                       MAX_OPERATORS);
    TRY(check_axes(node, "axis", x->rank));
    node_make_outputs(node, (int)count);
    for (int i = 0; i < count; i++) node->outputs[i].type = unknown_type(x->dtype, x->rank);
    return shape_must_wait(node) ? JIT_OK : size_parts(node);
}

void expand_split(const Node *node, Value **results) {
    int axis = node_axis(node);
    Dim start = dim_of(0);
    for (int i = 0; i < node->output_count; i++) {
        results[i] = sliced(node_input(node, 0), axis, start, node->outputs[i].type.dim[axis], 1);
        start = dim_add(start, node->outputs[i].type.dim[axis]);
    }
}
