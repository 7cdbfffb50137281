// Inference for slices at run-time offsets. The offsets are ordinary operands, so no shape depends on their values.
#include "lib/graph/offsets.h"
#include "lib/graph/infer/infer.h"

jit_status check_fits_within(const Node *node, const Type *part, uint64_t axes) {
    const Type *x = input_type(node, 0);
    if (part->rank != x->rank) return fail_on_shapes(node, "ranks differ", x, part);
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(axes & bit(axis)) && !may_be_equal(x->dim[axis], part->dim[axis]))
            return fail_on_shapes(node, "sizes differ on an axis that has no offset", x, part);
        if (dim_is_known(x->dim[axis]) && dim_less(x->dim[axis], part->dim[axis]))
            return fail_on_shapes(node, "the slice is larger than the tensor", x, part);
    }
    return JIT_OK;
}

static jit_status check_offsets(const Node *node) {
    const Type *x = input_type(node, 0);
    int count = offset_count(node);
    if (count < 1) return fail_at(node, JIT_ERR_ARGUMENT, "needs at least one offset");
    for (int i = first_offset(node); i < node->operand_count; i++) {
        const Type *offset = input_type(node, i);
        TRY(check_dtype(node, i, INTEGERS));
        if (!may_be_one_number(offset))
            return fail_at(node, JIT_ERR_SHAPE, "each offset is one integer, not %s", show(offset).text);
    }
    for (const Attr *attr = node->attrs; attr < node->attrs + node->op->attr_count; attr++)
        if (attr->kind == ATTR_INTS && attr->count != count)
            return fail_at(node, JIT_ERR_ARGUMENT, "there are %d offsets but %d %s", count, attr->count, attr->name);
    if (x->rank >= 0 && count > x->rank)
        return fail_at(node, JIT_ERR_SHAPE, "%d offsets are given for %s", count, show(x).text);
    return check_axes(node, "axes", x->rank);
}

static jit_status check_slice(const Node *node) {
    uint64_t axes = 0;
    for (int i = 0; i < offset_count(node); i++) axes |= bit(offset_axis(node, i));
    return check_fits_within(node, slice_type(node), axes);
}

jit_status infer_dynamic_slice(Node *node) {
    const Type *x = input_type(node, 0);
    TRY(check_offsets(node));
    Type *output = make_unknown_output(node, x->dtype, x->rank);
    if (shape_must_wait(node)) return JIT_OK;
    *output = *x;
    for (int i = 0; i < offset_count(node); i++) {
        int64_t size = node_attr(node, "sizes")->ints[i];
        if (size < 0) return fail_at(node, JIT_ERR_ARGUMENT, "a size cannot be negative");
        output->dim[offset_axis(node, i)] = dim_of(size);
    }
    return check_slice(node);
}

jit_status infer_update_slice(Node *node) {
    TRY(check_offsets(node));
    TRY(check_same_dtypes(node, 0, 2));
    make_output(node, input_type(node, 0));
    return shape_must_wait(node) ? JIT_OK : check_slice(node);
}
