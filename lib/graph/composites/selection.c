// Composites that pick elements: triangles, and the ways of indexing that reshape their operands for gather or
// scatter_nd.
#include "lib/graph/composites/formula.h"

jit_status infer_triangle(Node *node) {
    make_output(node, input_type(node, 0));
    return check_matrices(node, 0);
}

static Value *triangle(const Node *node, OpCode kept) {
    Value *x = node_input(node, 0);
    Value *inside = against_diagonal(node->graph, &x->type, kept, attr_dim(node_attr(node, "k"), 0));
    return DO(WHERE, inside, x, number_like(x, 0));
}

DEFINITION(tril) { return triangle(node, OP_LESS_EQUAL); }
DEFINITION(triu) { return triangle(node, OP_GREATER_EQUAL); }

static jit_status begin_indexing(Node *node, int rank) {
    make_unknown_output(node, input_type(node, 0)->dtype, rank);
    TRY(check_dtype(node, 1, INTEGERS));
    return check_axes(node, "axis", input_type(node, 0)->rank);
}

// Appends dims `first` to `end` - 1 of `from` to the output's.
static jit_status append_dims(const Node *node, const Type *from, int first, int end) {
    Type *output = &node->outputs->type;
    output->rank = (int)max64(output->rank, 0);
    TRY(check_rank_limit(node, output->rank + end - first));
    for (int axis = first; axis < end; axis++) output->dim[output->rank++] = from->dim[axis];
    return JIT_OK;
}

static Value *gathered(Value *x, Value *indices, int axis) {
    return formula_apply(OP_GATHER, VALUES(x, indices), ATTRS(INT_ATTR("axes", axis)));
}

jit_status infer_take(Node *node) {
    const Type *x = input_type(node, 0), *indices = input_type(node, 1);
    TRY(begin_indexing(node, JIT_DYNAMIC));
    if (shape_must_wait(node)) return JIT_OK;
    TRY(append_dims(node, x, 0, node_axis(node)));
    TRY(append_dims(node, indices, 0, indices->rank));
    return append_dims(node, x, node_axis(node) + 1, x->rank);
}

DEFINITION(take) {
    int axis = node_axis(node), rank = input_type(node, 0)->rank, depth = input_type(node, 1)->rank;
    Value *x = with_new_axes(node_input(node, 0), axis + 1, depth ? depth - 1 : 0);
    Value *indices = with_new_axes(with_new_axes(node_input(node, 1), depth, rank - 1 - axis + !depth), 0, axis);
    return with_shape(gathered(x, indices, axis), &node->outputs->type);
}

jit_status infer_take_along_axis(Node *node) {
    const Type *x = input_type(node, 0), *indices = input_type(node, 1);
    TRY(begin_indexing(node, x->rank));
    if (shape_must_wait(node)) return JIT_OK;
    Type *output = &node->outputs->type;
    *output = *x;
    output->dim[node_axis(node)] = dim_of(1);
    if (indices->rank == x->rank && broadcast_shape(output, indices)) return JIT_OK;
    return fail_on_shapes(node, "x and indices must have one rank, and broadcast off the axis", x, indices);
}

DEFINITION(take_along_axis) { return gathered(node_input(node, 0), node_input(node, 1), node_axis(node)); }

jit_status infer_gather_elements(Node *node) {
    const Type *x = input_type(node, 0), *indices = input_type(node, 1);
    TRY(begin_indexing(node, JIT_DYNAMIC));
    if (shape_must_wait(node)) return JIT_OK;
    bool fits = indices->rank == x->rank;
    for (int axis = 0; fits && axis < x->rank; axis++)
        fits = axis == node_axis(node) || !dim_is_known(x->dim[axis]) || !dim_less(x->dim[axis], indices->dim[axis]);
    if (!fits)
        return fail_on_shapes(node, "indices must have the rank of x, and be no larger off the axis", x, indices);
    return append_dims(node, indices, 0, indices->rank);
}

DEFINITION(gather_elements) {
    const Type *indices = input_type(node, 1);
    Value *x = node_input(node, 0);
    EACH_BIT (axis, axes_between(0, indices->rank) & ~bit(node_axis(node)))
        x = sliced(x, axis, 0, indices->dim[axis], 1);
    return gathered(x, node_input(node, 1), node_axis(node));
}

// x is [batch..., indexed..., rest...] and indices [batch..., list..., depth]. The result is [batch..., list...,
// rest...].
jit_status infer_gather_nd(Node *node) {
    const Type *x = input_type(node, 0), *indices = input_type(node, 1);
    TRY(check_dtype(node, 1, INTEGERS));
    make_unknown_output(node, x->dtype, JIT_DYNAMIC);
    if (shape_must_wait(node) || (indices->rank && size_at(indices, indices->rank - 1) < 0)) return JIT_OK;
    int64_t batch = int_attr(node, "batch_dims"), depth = indices->rank ? size_at(indices, indices->rank - 1) : 0;
    bool fits = batch >= 0 && batch < indices->rank && depth >= 1 && batch + depth <= x->rank;
    for (int axis = 0; fits && axis < batch; axis++)
        fits = dim_equal(x->dim[axis], 1) || may_be_equal(x->dim[axis], indices->dim[axis]);
    if (!fits) return fail_on_shapes(node, "the indices do not fit x", x, indices);
    TRY(append_dims(node, indices, 0, indices->rank - 1));
    return append_dims(node, x, (int)(batch + depth), x->rank);
}

// Gathers into [batch..., list..., 1 for each indexed axis, rest...].
DEFINITION(gather_nd) {
    const Type *type = input_type(node, 1);
    int last = type->rank - 1, batch = (int)int_attr(node, "batch_dims"), depth = (int)size_at(type, last);
    Value *operands[1 + JIT_MAX_RANK] = {with_new_axes(node_input(node, 0), batch, last - batch)};
    int64_t axes[JIT_MAX_RANK];
    for (int j = 0; j < depth; j++) {
        axes[j] = last + j;
        operands[1 + j] =
            with_new_axes(sliced(node_input(node, 1), last, j, 1, 1), last, input_type(node, 0)->rank - batch - 1);
    }
    return with_shape(formula_apply(OP_GATHER, operands, 1 + depth, ATTRS(INTS_ATTR("axes", axes, depth))),
                      &node->outputs->type);
}

// The shape that a scatter's indices and updates have together. False if they do not fit x.
static bool scattered_shape(const Node *node, Type *shape) {
    const Type *x = input_type(node, 0);
    *shape = *input_type(node, 1);
    bool fits = shape->rank == x->rank && broadcast_shape(shape, input_type(node, 2)) && shape->rank == x->rank;
    for (int axis = 0; fits && axis < x->rank; axis++)
        fits = axis == node_axis(node) || !dim_is_known(x->dim[axis]) || !dim_less(x->dim[axis], shape->dim[axis]);
    return fits;
}

jit_status infer_scatter_elements(Node *node) {
    const Type *x = input_type(node, 0);
    const Op *combiner = scatter_combiner(node);
    make_output(node, x);
    TRY(check_dtype(node, 0, combiner ? combiner->dtypes : ALL_DTYPES));
    TRY(check_dtype(node, 1, INTEGERS));
    TRY(check_dtype(node, 2, 1 << x->dtype));
    TRY(check_axes(node, "axis", x->rank));
    if (shape_must_wait(node) || scattered_shape(node, &(Type){0})) return JIT_OK;
    return fail_at(node, JIT_ERR_SHAPE,
                   "indices of %s and updates of %s must broadcast to the rank of %s, and be no larger off the axis",
                   show(input_type(node, 1)).text, show(input_type(node, 2)).text, show(x).text);
}

// Lists each update's coordinates for scatter_nd, whose kernel computes them as it goes. The last axes that share one
// index and cover x need none, and are written as slices.
DEFINITION(scatter_elements) {
    Value *x = node_input(node, 0), *indices = node_input(node, 1), *coordinates[JIT_MAX_RANK];
    Type shape;
    scattered_shape(node, &shape);
    Value *updates = broadcast(node_input(node, 2), &shape);
    int depth = shape.rank, axis = node_axis(node);
    while (depth - 1 > axis && dim_surely_equal(indices->type.dim[depth - 1], 1) &&
           dim_surely_equal(shape.dim[depth - 1], x->type.dim[depth - 1]))
        depth--;
    Type listed = indices->type;
    shape.rank = listed.rank = depth;
    indices = with_shape(indices, &listed);
    if (input_type(node, 1)->dtype != JIT_U64) indices = as_dtype(indices, JIT_I64);
    for (int i = 0; indices && i < depth; i++) {
        Value *own =
            i == axis ? indices : as_dtype(positions(node->graph, depth, i, shape.dim[i]), indices->type.dtype);
        coordinates[i] = with_new_axes(broadcast(own, &shape), depth, 1);
    }
    return formula_apply(OP_SCATTER_ND, VALUES(x, indices ? joined(coordinates, depth, depth) : NULL, updates),
                         ATTRS(*node_attr(node, "reduction")));
}

jit_status infer_one_hot(Node *node) {
    const Type *indices = input_type(node, 0);
    const Attr *depth = node_attr(node, "depth");
    TRY(check_dtype(node, 0, INTEGERS));
    TRY(check_rank_limit(node, indices->rank + 1));
    Type *output = make_unknown_output(node, JIT_BOOL, indices->rank < 0 ? JIT_DYNAMIC : indices->rank + 1);
    TRY(check_axes(node, "axis", output->rank));
    if (shape_must_wait(node)) return JIT_OK;
    if (depth->count != 1 || dim_less(attr_dim(depth, 0), 0))
        return fail_at(node, JIT_ERR_ARGUMENT, "depth must be one number that is not negative");
    int axis = wrap_axis(int_attr(node, "axis"), output->rank);
    for (int i = 0; i < output->rank; i++)
        output->dim[i] = i == axis ? attr_dim(depth, 0) : indices->dim[i - (i > axis)];
    return JIT_OK;
}

DEFINITION(one_hot) {
    const Type *output = &node->outputs->type;
    int axis = wrap_axis(int_attr(node, "axis"), output->rank);
    Value *indices = as_dtype(with_new_axes(node_input(node, 0), axis, 1), JIT_I64);
    if (dtype_in(input_type(node, 0)->dtype, SIGNED_INTEGERS)) {
        Value *is_negative = DO(LESS, indices, number_like(indices, 0));
        indices = DO(WHERE, is_negative, plus(indices, size_like(indices, output->dim[axis])), indices);
    }
    return DO(EQUAL, indices, positions(node->graph, output->rank, axis, output->dim[axis]));
}
