// NumPy's matrix product, as a contraction of [..., rows, depth, 1] with [..., 1, depth, columns].
#include "lib/graph/composites/formula.h"

static Type batch_of(const Type *matrices) {
    Type batch = *matrices;
    batch.rank = (int)max64(batch.rank - 2, 0);
    return batch;
}

jit_status infer_matmul(Node *node) {
    const Type *a = input_type(node, 0), *b = input_type(node, 1);
    TRY(check_same_dtypes(node, 0, 2));
    Type *output = make_unknown_output(node, a->dtype, JIT_DYNAMIC);
    if (!a->rank || !b->rank) return fail_on_shapes(node, "an operand has no axis", a, b);
    if (shape_must_wait(node)) return JIT_OK;
    Type batch = batch_of(b);
    *output = batch_of(a);
    if (!may_be_equal(a->dim[a->rank - 1], b->dim[batch.rank])) return fail_on_shapes(node, "inner sizes differ", a, b);
    if (!broadcast_shape(output, &batch)) return fail_on_shapes(node, "batch sizes do not broadcast", a, b);
    if (a->rank > 1) output->dim[output->rank++] = a->dim[a->rank - 2];
    if (b->rank > 1) output->dim[output->rank++] = b->dim[b->rank - 1];
    return JIT_OK;
}

// The contraction has one more axis than the result. At the limit of the rank, the batch becomes a single axis.
static Value *with_flat_batch(Value *x, const Type *result) {
    Type whole = *result;
    memcpy(whole.dim + whole.rank - 2, x->type.dim + x->type.rank - 2, 2 * sizeof *whole.dim);
    Dim batch = dim_over(&whole, axes_between(0, whole.rank - 2));
    return with_shape(broadcast(x, &whole), &SHAPE(batch, whole.dim[whole.rank - 2], whole.dim[whole.rank - 1]));
}

DEFINITION(matmul) {
    Value *a = node_input(node, 0), *b = node_input(node, 1);
    const Type *result = &node->outputs->type;
    if (b->type.rank == 1) return formula_apply(OP_CONTRACT, VALUES(a, b), ATTRS(INT_ATTR("axis", -1)));
    if (result->rank == JIT_MAX_RANK) {
        a = with_flat_batch(a, result);
        return with_shape(DO(MATMUL, a, with_flat_batch(b, result)), result);
    }
    if (a->type.rank > 1 && b->type.rank > 2) b = with_new_axes(b, b->type.rank - 2, 1);
    a = with_new_axes(a, a->type.rank, 1);
    return formula_apply(OP_CONTRACT, VALUES(a, b), ATTRS(INT_ATTR("axis", -2)));
}
