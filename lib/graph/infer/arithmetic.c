// Inference for the primitives that compute: elementwise ops, reductions and products.
#include "lib/graph/infer/infer.h"

// Names two operands that clash, where the shape so far may be neither's.
static jit_status refuse_broadcast(const Node *node, int operand) {
    const Type *type = input_type(node, operand);
    int rival = 0;
    for (; rival < operand - 1; rival++) {
        Type shape = *input_type(node, rival);
        if (!broadcast_shape(&shape, type)) break;
    }
    return fail_on_shapes(node, "shapes do not broadcast", input_type(node, rival), type);
}

static jit_status make_broadcast_output(Node *node, jit_dtype dtype) {
    Type *output = make_output(node, input_type(node, 0));
    output->dtype = dtype;
    for (int i = 1; i < node->operand_count; i++)
        if (!broadcast_shape(output, input_type(node, i))) return refuse_broadcast(node, i);
    return JIT_OK;
}

jit_status infer_elementwise(Node *node) {
    TRY(check_same_dtypes(node, 0, node->operand_count));
    return make_broadcast_output(node, input_type(node, 0)->dtype);
}

jit_status infer_predicate(Node *node) {
    TRY(check_same_dtypes(node, 0, node->operand_count));
    return make_broadcast_output(node, JIT_BOOL);
}

jit_status infer_astype(Node *node) { return make_broadcast_output(node, (jit_dtype)node_attr(node, "dtype")->i); }

jit_status infer_reinterpret(Node *node) {
    TRY(check_same_dtypes(node, 0, 1));
    jit_dtype from = input_type(node, 0)->dtype, to = (jit_dtype)node_attr(node, "dtype")->i;
    if (to == JIT_BOOL || dtype_size(from) != dtype_size(to))
        return fail_at(node, JIT_ERR_DTYPE, "%s is not a number of the size of %s; use bitcast", dtype_name(to),
                       dtype_name(from));
    return make_broadcast_output(node, to);
}

jit_status infer_where(Node *node) {
    TRY(check_dtype(node, 0, BOOLS));
    TRY(check_same_dtypes(node, 1, 3));
    return make_broadcast_output(node, input_type(node, 1)->dtype);
}

jit_status infer_user(Node *node) {
    const ScalarFunction *function = node->op->function;
    for (int i = 0; i < node->operand_count; i++) TRY(check_dtype(node, i, 1 << function->arguments[i]));
    return make_broadcast_output(node, function->result);
}

static jit_status make_reduced_output(Node *node, const Type *x) {
    TRY(check_axes(node, "axis", x->rank));
    const Attr *keepdims = node_attr(node, "keepdims");
    bool keeps = keepdims->kind == ATTR_BOOL && keepdims->i;
    if (shape_must_wait(node)) {
        make_unknown_output(node, x->dtype, keeps ? x->rank : JIT_DYNAMIC);
        return JIT_OK;
    }
    Type *output = make_unknown_output(node, x->dtype, 0);
    uint64_t reduced = reduced_axes(node);
    for (int axis = 0; axis < x->rank; axis++)
        if (keeps || !(reduced & bit(axis)))
            output->dim[output->rank++] = reduced & bit(axis) ? dim_of(1) : x->dim[axis];
    return JIT_OK;
}

jit_status infer_reduction(Node *node) {
    TRY(check_same_dtypes(node, 0, 1));
    return make_reduced_output(node, input_type(node, 0));
}

jit_status infer_contract(Node *node) {
    TRY(check_same_dtypes(node, 0, 2));
    Type domain = *input_type(node, 0);
    if (!broadcast_shape(&domain, input_type(node, 1))) return refuse_broadcast(node, 1);
    if (type_is_too_large(&domain))
        return fail_at(node, JIT_ERR_LIMIT, "its products, %s, overflow the limit of 2^56", show(&domain).text);
    return make_reduced_output(node, &domain);
}

jit_status infer_along_axis(Node *node) {
    TRY(check_same_dtypes(node, 0, 1));
    return check_axes(node, "axis", make_output(node, input_type(node, 0))->rank);
}
