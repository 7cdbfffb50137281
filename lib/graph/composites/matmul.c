// NumPy's matrix product, as a contraction of [..., rows, depth, 1] with [..., 1, depth, columns].
#include "lib/graph/composites/looping.h"

static Type batch_of(const Type *matrices) {
    Type batch = *matrices;
    batch.rank = (int)max64(batch.rank - 2, 0);
    return batch;
}

jit_status infer_matrix_product(Node *node, jit_dtype dtype) {
    const Type *a = input_type(node, 0), *b = input_type(node, 1);
    Type *output = make_unknown_output(node, dtype, JIT_DYNAMIC);
    if (!a->rank || !b->rank) return fail_on_shapes(node, "an operand has no axis", a, b);
    if (shape_must_wait(node)) return JIT_OK;
    Type batch = batch_of(b);
    *output = batch_of(a);
    output->dtype = dtype;
    if (!may_be_equal(a->dim[a->rank - 1], b->dim[batch.rank])) return fail_on_shapes(node, "inner sizes differ", a, b);
    if (!broadcast_shape(output, &batch)) return fail_on_shapes(node, "batch sizes do not broadcast", a, b);
    if (a->rank > 1) output->dim[output->rank++] = a->dim[a->rank - 2];
    if (b->rank > 1) output->dim[output->rank++] = b->dim[b->rank - 1];
    return JIT_OK;
}

jit_status infer_matmul(Node *node) {
    TRY(check_same_dtypes(node, 0, 2));
    return infer_matrix_product(node, input_type(node, 0)->dtype);
}

// The contraction has one more axis than the result. At the limit of the rank, the batch becomes a single axis.
static Value *with_flat_batch(Value *x, const Type *result) {
    Type whole = *result;
    memcpy(whole.dim + whole.rank - 2, x->type.dim + x->type.rank - 2, 2 * sizeof *whole.dim);
    Dim batch = dim_over(&whole, axes_between(0, whole.rank - 2));
    return with_shape(broadcast(x, &whole), &SHAPE(batch, whole.dim[whole.rank - 2], whole.dim[whole.rank - 1]));
}

Value *matrix_product(Value *a, Value *b, const Type *result) {
    if (!a || !b) return NULL;
    if (b->type.rank == 1) return contracted_as(result->dtype, a, b, bit(a->type.rank - 1));
    if (result->rank == JIT_MAX_RANK) {
        Type flat = {.dtype = result->dtype, .rank = 3};
        a = with_flat_batch(a, result);
        return with_shape(matrix_product(a, with_flat_batch(b, result), &flat), result);
    }
    if (a->type.rank > 1 && b->type.rank > 2) b = with_new_axes(b, b->type.rank - 2, 1);
    return contracted_as(result->dtype, with_new_axes(a, a->type.rank, 1), b, bit(result->rank - 1));
}

DEFINITION(matmul) { return matrix_product(node_input(node, 0), node_input(node, 1), &node->outputs->type); }

jit_status infer_grouped_matmul(Node *node) {
    const Type *x = input_type(node, 0), *weights = input_type(node, 1), *groups = input_type(node, 2);
    TRY(check_same_dtypes(node, 0, 2));
    TRY(check_dtype(node, 2, INTEGERS));
    Type *output = make_unknown_output(node, x->dtype, 3);
    if (shape_must_wait(node)) return JIT_OK;
    int depth = 1 + (int)int_attr(node, "transposed");
    if (x->rank != 2 || weights->rank != 3 || !may_be_equal(x->dim[1], weights->dim[depth]))
        return fail_on_shapes(node, "x must be a matrix, and the weights a stack of matrices that fit it", x, weights);
    output->dim[0] = x->dim[0];
    if (groups->rank != 2 || !unify_dim(output->dim, groups->dim[0]))
        return fail_on_shapes(node, "groups must be a matrix with the rows of x", x, groups);
    output->dim[1] = groups->dim[1];
    output->dim[2] = weights->dim[3 - depth];
    return JIT_OK;
}

// A gather would copy a matrix for each selection. A turn of a loop only points at one.
DEFINITION(grouped_matmul) {
    const Type *groups = input_type(node, 2);
    if (type_is_empty(&node->outputs->type)) return zeros_for(node);
    Looping loop = looping_begin_for(node->graph, type_count(groups));
    Value *group = loop_row(&loop, with_shape(node_input(node, 2), &SHAPE(type_count(groups))));
    Value *matrix = row_at(loop_input(&loop, node_input(node, 1)), group);
    if (int_attr(node, "transposed")) matrix = DO(MATRIX_TRANSPOSE, matrix);
    Value *row = DO(TRUNC_DIVIDE, loop.index, size_like(loop.index, groups->dim[1]));
    Value *product = DO(MATMUL, row_at(loop_input(&loop, node_input(node, 0)), row), matrix);
    looping_end(&loop, &product, 0, 1);
    return with_shape(product, &node->outputs->type);
}
