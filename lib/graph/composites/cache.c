// Writing new rows into a cache, at a position of its own for each entry of the batch.
#include "lib/graph/composites/formula.h"

jit_status infer_update_cache(Node *node) {
    const Type *cache = input_type(node, 0), *update = input_type(node, 1), *starts = input_type(node, 2);
    TRY(check_same_dtypes(node, 0, 2));
    TRY(check_dtype(node, 2, INTEGERS));
    TRY(check_axes(node, "axis", cache->rank));
    make_output(node, cache);
    if (shape_must_wait(node)) return JIT_OK;
    if (!node_axis(node)) return fail_at(node, JIT_ERR_ARGUMENT, "the axis cannot be 0, which is the batch");
    if (starts->rank != 1 || !may_broadcast_to(starts, &SHAPE(cache->dim[0])))
        return fail_on_shapes(node, "there must be one position for each entry of the batch", cache, starts);
    return check_fits_within(node, update, bit(node_axis(node)));
}

// The rows may wrap around, so each one gets its own index.
static Value *scatter_rows(const Node *node, Value *starts) {
    Value *cache = node_input(node, 0), *update = node_input(node, 1), *columns[JIT_MAX_RANK];
    int axis = node_axis(node), rank = axis + 2;
    Type rows = update->type;
    rows.rank = rank;
    rows.dim[axis + 1] = dim_of(1);
    for (int i = 0; i <= axis; i++) columns[i] = positions(node->graph, rank, i, rows.dim[i]);
    Value *unwrapped = plus(columns[axis], with_new_axes(starts, 1, rank - 1));
    columns[axis] = DO(REMAINDER, unwrapped, size_like(unwrapped, cache->type.dim[axis]));
    for (int i = 0; i <= axis; i++) columns[i] = broadcast(columns[i], &rows);
    return DO(SCATTER_ND, cache, joined(columns, axis + 1, rank - 1), update);
}

DEFINITION(update_cache) {
    Value *cache = node_input(node, 0), *update = node_input(node, 1), *starts = node_input(node, 2);
    int axis = node_axis(node);
    if (int_attr(node, "circular")) {
        if (type_is_empty(&update->type)) return cache;
        starts = as_dtype(starts, JIT_I64);
        starts = DO(REMAINDER, starts, size_like(starts, cache->type.dim[axis]));
        if (dim_less(1, update->type.dim[axis])) return scatter_rows(node, starts);
    }
    if (size_at(input_type(node, 2), 0) == 1)
        return formula_apply(OP_UPDATE_SLICE, VALUES(cache, update, starts), ATTRS(INT_ATTR("axes", axis)));
    for (int64_t entry = 0; cache && entry < size_at(&update->type, 0); entry++) {
        Value *index = graph_integer(node->graph, entry);
        Value *start = formula_apply(OP_DYNAMIC_SLICE, VALUES(starts, index), ATTRS(INT_ATTR("sizes", 1)));
        cache = formula_apply(OP_UPDATE_SLICE, VALUES(cache, sliced(update, 0, entry, 1, 1), index, start),
                              ATTRS(LIST_ATTR("axes", 0, axis)));
    }
    return cache;
}
