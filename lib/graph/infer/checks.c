// The checks and the shape arithmetic that inference functions share.
#include "lib/base/text.h"
#include "lib/graph/infer/infer.h"

#include <inttypes.h>

Type *make_output(Node *node, const Type *type) {
    Type *output = &node_make_outputs(node, 1)->type;
    *output = *type;
    return output;
}

Type *make_unknown_output(Node *node, jit_dtype dtype, int rank) {
    Type type = unknown_type(dtype, rank);
    return make_output(node, &type);
}

bool shape_must_wait(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (input_type(node, i)->rank < 0) return true;
    return has_late_attr(node);
}

jit_status check_dtype(const Node *node, int operand, DtypeSet accepted) {
    const Type *type = input_type(node, operand);
    if (dtype_in(type->dtype, accepted)) return JIT_OK;
    Text names = {.arena = node->graph->arena};
    EACH_BIT (dtype, accepted) text_printf(&names, "%s%s", names.size ? ", " : "", dtype_name((jit_dtype)dtype));
    bool divides_integers = node_is(node, OP_DIVIDE) && dtype_in(type->dtype, INTEGERS);
    return fail_at(node, JIT_ERR_DTYPE, "operand %d is %s, but it takes %s%s", operand + 1, show(type).text, names.data,
                   divides_integers ? "; integers have floor_divide (//) and trunc_divide" : "");
}

jit_status check_same_dtypes(const Node *node, int first, int end) {
    const Type *type = input_type(node, first);
    for (int i = first + 1; i < end && i < node->operand_count; i++)
        if (input_type(node, i)->dtype != type->dtype)
            return fail_at(node, JIT_ERR_DTYPE, "dtypes differ: %s and %s; convert one with astype", show(type).text,
                           show(input_type(node, i)).text);
    return check_dtype(node, first, node->op->dtypes);
}

jit_status check_matrices(const Node *node, int operand) {
    const Type *type = input_type(node, operand);
    if (type->rank < 0 || type->rank >= 2) return JIT_OK;
    return fail_at(node, JIT_ERR_SHAPE, "needs two axes or more, which %s does not have", show(type).text);
}

jit_status check_rank_limit(const Node *node, int64_t rank) {
    if (rank <= JIT_MAX_RANK) return JIT_OK;
    return fail_at(node, JIT_ERR_LIMIT, "rank %" PRId64 " is past the limit of %d", rank, JIT_MAX_RANK);
}

jit_status check_axes(const Node *node, const char *name, int rank) {
    const Attr *attr = node_attr(node, name);
    if (rank < 0 || attr->kind == ATTR_ABSENT || attr->kind == ATTR_LATE) return JIT_OK;
    uint64_t seen = 0;
    for (int i = 0; i < (attr->kind == ATTR_INT ? 1 : attr->count); i++) {
        int64_t axis = attr->kind == ATTR_INT ? attr->i : attr->ints[i];
        if (axis < -rank || axis >= rank)
            return fail_at(node, JIT_ERR_SHAPE, "axis %" PRId64 " is out of range for rank %d", axis, rank);
        if (seen & bit(wrap_axis(axis, rank)))
            return fail_at(node, JIT_ERR_ARGUMENT, "axis %" PRId64 " is given twice", axis);
        seen |= bit(wrap_axis(axis, rank));
    }
    return JIT_OK;
}

jit_status fail_on_shapes(const Node *node, const char *problem, const Type *a, const Type *b) {
    return fail_at(node, JIT_ERR_SHAPE, "%s: %s and %s", problem, show(a).text, show(b).text);
}

Type unknown_type(jit_dtype dtype, int rank) {
    Type type = {.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++) type.dim[axis] = dim_of(JIT_DYNAMIC);
    return type;
}

Dim dim_times(Dim dim, Dim count) {
    if (dim_surely_equal(count, 1)) return dim;
    return dim_is_known(dim) && dim_is_known(count) ? dim_mul(dim, count) : dim_of(JIT_DYNAMIC);
}

int64_t size_times(int64_t size, int64_t count) { return dim_size(dim_times(dim_of(size), dim_of(count))); }

bool unify_dim(Dim *dim, Dim other) {
    if (dim_is_known(*dim)) return !dim_is_known(other) || dim_equal(*dim, other);
    if (dim_is_known(other) || dim_equal(*dim, JIT_DYNAMIC)) *dim = other;
    return true;
}

// Either of two different unknown dims may turn out to be 1, so their result has neither's name.
bool broadcast_dim(Dim *dim, Dim other) {
    if (dim_surely_equal(other, *dim) || dim_surely_equal(other, 1)) return true;
    if (dim_equal(*dim, 1))
        *dim = other;
    else if (!dim_is_known(*dim))
        *dim = dim_is_known(other) ? other : dim_of(JIT_DYNAMIC);
    return dim_surely_equal(other, *dim) || dim_equal(other, 1) || may_be_equal(*dim, other);
}

bool may_divide(Dim dim, int64_t divisor) { return !dim_is_known(dim) || dim_equal(dim_mod(dim, divisor), 0); }

bool broadcast_shape(Type *shape, const Type *other) {
    if (shape->rank < 0 || other->rank < 0) {
        shape->rank = JIT_DYNAMIC;
        return true;
    }
    for (int missing = other->rank - shape->rank, axis = other->rank - 1; missing > 0 && axis >= 0; axis--)
        shape->dim[axis] = axis < missing ? dim_of(1) : shape->dim[axis - missing];
    shape->rank = (int)max64(shape->rank, other->rank);
    for (int back = 1; back <= other->rank; back++)
        if (!broadcast_dim(&shape->dim[shape->rank - back], other->dim[other->rank - back])) return false;
    return true;
}

bool may_broadcast_to(const Type *from, const Type *to) {
    if (from->rank < 0 || to->rank < 0) return true;
    for (int back = 1; back <= from->rank && from->rank <= to->rank; back++) {
        Dim dim = from->dim[from->rank - back], wanted = to->dim[to->rank - back];
        if (!dim_surely_equal(dim, wanted) && !dim_equal(dim, 1) && !may_be_equal(dim, wanted)) return false;
    }
    return from->rank <= to->rank;
}

Dim dim_over(const Type *type, uint64_t axes) {
    Dim count = dim_of(1);
    EACH_BIT (axis, axes) {
        if (!dim_is_known(type->dim[axis])) return dim_of(JIT_DYNAMIC);
        count = dim_mul(count, type->dim[axis]);
    }
    return count;
}

jit_status make_output_of_shape(Node *node, jit_dtype dtype, int64_t lowest) {
    const Attr *shape = node_attr(node, "shape");
    int64_t rank = shape->count;
    if (shape->kind == ATTR_LATE) {
        const Type *sizes = input_type(node, (int)shape->i);
        rank = type_is_static(sizes) ? type_elements(sizes) : JIT_DYNAMIC;
    }
    TRY(check_rank_limit(node, rank));
    Type *output = make_unknown_output(node, dtype, (int)rank);
    for (int axis = 0; axis < shape->count; axis++) {
        output->dim[axis] = attr_dim(shape, axis);
        if (dim_less(output->dim[axis], lowest))
            return fail_at(node, JIT_ERR_SHAPE, "a size cannot be %" PRId64, output->dim[axis].hint);
    }
    return JIT_OK;
}
