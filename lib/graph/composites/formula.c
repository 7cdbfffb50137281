#include "lib/graph/composites/formula.h"

Value *formula_apply(OpCode code, Value *const *operands, int operand_count, const Attr *attrs, int attr_count) {
    if (!operands[0]) return NULL;
    return APPLY_WITH(operands[0]->producer->graph, code, operands, operand_count, attrs, attr_count);
}

Value *number_like(Value *x, double number) {
    return x ? graph_number(x->producer->graph, x->type.dtype, number) : NULL;
}
Value *size_like(Value *x, Dim size) {
    return x ? graph_sizes(x->producer->graph, &(Type){.dtype = x->type.dtype}, &size) : NULL;
}
Value *scaled(Value *x, double factor) { return factor == 1 ? x : times(x, number_like(x, factor)); }
Value *shifted(Value *x, double term) { return term == 0 ? x : plus(x, number_like(x, term)); }

Value *clipped(Value *x, double low, double high) {
    Value *lowest = number_like(x, low);
    return DO(CLIP, x, lowest, number_like(x, high));
}

Value *as_dtype(Value *x, jit_dtype dtype) {
    return x && x->type.dtype != dtype ? DO_WITH(ASTYPE, x, DTYPE_ATTR("dtype", dtype)) : x;
}

Value *widened(Value *x) { return x && dtype_in(x->type.dtype, HALVES) ? as_dtype(x, JIT_F32) : x; }
Value *rounded_for(const Node *node, Value *x) { return as_dtype(x, node->outputs->type.dtype); }

bool is_all_zeros(const Value *x) {
    const Tensor *known = value_constant(x);
    for (int64_t i = 0, count = known ? type_elements(&known->type) : 0; i < count; i++)
        if (tensor_get(known, i).u) return false;
    return known != NULL;
}

Value *zeros_for(const Node *node) {
    return broadcast(graph_number(node->graph, node->outputs->type.dtype, 0), &node->outputs->type);
}

Value *with_shape(Value *x, const Type *type) {
    if (x && type_surely_same_shape(&x->type, type)) return x;
    return DO_WITH(RESHAPE, x, DIMS_ATTR("shape", type->dim, type->rank));
}

Value *reshaped(Value *x, const int64_t *shape, int rank) {
    if (rank > JIT_MAX_RANK) return DO_WITH(RESHAPE, x, INTS_ATTR("shape", shape, rank)); // which refuses it
    Type type = fixed_type(0, rank, shape);
    return with_shape(x, &type);
}

Value *broadcast(Value *x, const Type *type) {
    if (x && type_surely_same_shape(&x->type, type)) return x;
    return DO_WITH(BROADCAST_TO, x, DIMS_ATTR("shape", type->dim, type->rank));
}

Value *with_new_axes(Value *x, int before, int count) {
    if (!x || !count) return x;
    Dim shape[2 * JIT_MAX_RANK];
    for (int axis = 0; axis < x->type.rank + count; axis++)
        shape[axis] = axis < before ? x->type.dim[axis] : axis < before + count ? dim_of(1) : x->type.dim[axis - count];
    return DO_WITH(RESHAPE, x, DIMS_ATTR("shape", shape, x->type.rank + count));
}

Value *with_axis_split(Value *x, int axis, int64_t parts) {
    if (!x) return NULL;
    Dim shape[JIT_MAX_RANK + 1];
    for (int i = 0; i <= x->type.rank; i++) shape[i] = x->type.dim[i - (i > axis)];
    shape[axis] = dim_of(parts);
    shape[axis + 1] = dim_div(shape[axis + 1], parts);
    return DO_WITH(RESHAPE, x, DIMS_ATTR("shape", shape, x->type.rank + 1));
}

Value *permuted(Value *x, const int64_t *axes) {
    for (int i = 0; x && i < x->type.rank; i++)
        if (axes[i] != i) return DO_WITH(PERMUTE_DIMS, x, INTS_ATTR("axes", axes, x->type.rank));
    return x;
}

Value *with_axis_moved(Value *x, int from, int to) {
    int64_t axes[JIT_MAX_RANK];
    for (int i = 0; i < JIT_MAX_RANK; i++) axes[i] = i == to ? from : i + (from <= i && i < to) - (to < i && i <= from);
    return permuted(x, axes);
}

Value *sliced_by_dims(Value *x, int axis, Dim start, Dim count, int64_t step) {
    if (x && dim_surely_equal(count, x->type.dim[axis]) && step == 1) return x;
    Dim end = dim_combine(start, step, count);
    if (dim_less(end, 0) && dim_less(0, count)) end = dim_of(INT64_MIN); // a small one would count from the back
    return DO_WITH(SLICE, x, DIM_ATTR("starts", start), DIM_ATTR("ends", end), INT_ATTR("axes", axis),
                   INT_ATTR("steps", step));
}

Value *joined(Value *const *parts, int count, int axis) {
    return count == 1 ? *parts : formula_apply(OP_CONCAT, parts, count, ATTRS(INT_ATTR("axis", axis)));
}

Value *positions_below(Graph *graph, int rank, int axis, Dim size) {
    Dim shape[JIT_MAX_RANK];
    for (int i = 0; i < rank; i++) shape[i] = i == axis ? size : dim_of(1);
    return APPLY_WITH(graph, OP_IOTA, NULL, 0, ATTRS(DIMS_ATTR("shape", shape, rank), INT_ATTR("axis", axis)));
}

Value *against_diagonal(Graph *graph, const Type *matrices, OpCode comparison, Dim k) {
    Dim rows = matrices->dim[matrices->rank - 2], columns = matrices->dim[matrices->rank - 1];
    jit_dtype narrowest = dim_less(INT32_MAX, dim_add(rows, columns)) ? JIT_I64 : JIT_I32;
    Value *diagonal = as_dtype(positions(graph, 2, 0, rows), narrowest);
    k = dim_max(dim_min(k, columns), dim_sub(0, rows));
    if (!dim_surely_equal(k, 0)) diagonal = plus(diagonal, size_like(diagonal, k));
    return APPLY(graph, comparison, as_dtype(positions(graph, 2, 1, columns), narrowest), diagonal);
}

Value *reduced(OpCode code, Value *x, uint64_t axes, bool keepdims) {
    int64_t list[JIT_MAX_RANK];
    int count = 0;
    EACH_BIT (axis, axes) list[count++] = axis;
    return count
               ? formula_apply(code, VALUES(x), ATTRS(INTS_ATTR("axis", list, count), BOOL_ATTR("keepdims", keepdims)))
               : x;
}

Value *contracted(Value *x, Value *y, uint64_t axes) {
    int64_t list[JIT_MAX_RANK];
    int count = 0;
    EACH_BIT (axis, axes) list[count++] = axis;
    return count ? formula_apply(OP_CONTRACT, VALUES(x, y), ATTRS(INTS_ATTR("axis", list, count))) : times(x, y);
}

Value *contracted_as(jit_dtype dtype, Value *x, Value *y, uint64_t axes) {
    x = as_dtype(x, dtype);
    return contracted(x, as_dtype(y, dtype), axes);
}

Value *averaged(Value *x, uint64_t axes, bool keepdims) {
    Value *sum = reduced(OP_SUM, x, axes, keepdims);
    return sum ? over(sum, size_like(x, dim_over(&x->type, axes))) : NULL;
}
