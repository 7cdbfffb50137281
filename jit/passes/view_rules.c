// Rewrites of views and shapes. They remove views that change nothing, collapse chains of views, and simplify work on
// empty axes and axes of size 1. Each replacement is already fully simplified, so one sweep collapses a chain of any
// length.
#include "jit/passes/rule_parts.h"
#include "lib/base/arithmetic.h"
#include "lib/graph/composites/formula.h"

enum { X, INNER };

static Value *operand(const Match *match) { return node_input(match->root->producer, 0); }

static Verdict verify_both_static(const Match *match) {
    return is_static(match->at[INNER]) ? verify_static(match) : NOT_STATIC;
}

static bool keeps_count(const Value *value) {
    const Node *node = value->producer;
    return is_static(value) &&
           (node_is(node, OP_RESHAPE) || dim_surely_equal(type_count(&value->type), type_count(input_type(node, 0))));
}

// ---- No elements. Scatters and slices at offsets stay, to report what is out of range.

static bool is_empty(const Value *value) { return type_is_empty(&value->type); }

static bool computes_nothing(const Value *value) {
    OpClass kind = value->producer->op->fuses_as;
    return is_empty(value) && kind != OPAQUE && kind != SCATTER && kind != AT_OFFSETS;
}

static Value *rewrite_empty(const Match *match) {
    Graph *graph = match->root->producer->graph;
    Tensor empty = tensor_create(graph->arena, &match->root->type);
    return graph_constant(graph, &empty);
}

static bool combines_nothing(const Value *value) {
    OpClass kind = value->producer->op->fuses_as;
    return (kind == REDUCTION || kind == CONTRACTION) && is_static(value) &&
           (is_empty(node_input(value->producer, 0)) ||
            is_empty(node_input(value->producer, value->producer->operand_count - 1)));
}

static Value *rewrite_to_identity(const Match *match) {
    const Op *op = match->root->producer->op;
    OpCode reduction = op->fuses_as == REDUCTION ? op->code : OP_SUM;
    return filled_like(reduction_identity(reduction, match->root->type.dtype), match->root);
}

// ---- Reshapes and broadcasts.

static bool is_reshape_in_effect(const Value *value) {
    const Node *node = value->producer;
    if (!(node_is(node, OP_RESHAPE) || node_is(node, OP_BROADCAST_TO)) || !keeps_count(value)) return false;
    const Value *x = node_input(node, 0);
    return !node_is(node, OP_RESHAPE) || type_surely_same_shape(&x->type, &value->type) ||
           is_static_view(x, OP_RESHAPE);
}

static Value *rewrite_to_reshape(const Match *match) { return reshaped_like(operand(match), match->root); }

static Value *rewrite_to_broadcast(const Match *match) { return broadcast_like(operand(match), match->root); }

static bool views_uniform(const Value *value) {
    const Node *node = value->producer;
    return node->op->fuses_as == VIEW && is_static(value) && is_uniform(node_input(node, 0)) &&
           !value_constant(node_input(node, 0));
}

static Value *rewrite_uniform(const Match *match) { return filled_like(uniform_scalar(operand(match)), match->root); }

static bool maps_broadcast(const Value *value) {
    const Node *node = value->producer;
    for (int i = 0; node->op->fuses_as == ELEMENTWISE && i < node->operand_count; i++)
        if (is_static_view(node_input(node, i), OP_BROADCAST_TO)) return is_static(value);
    return false;
}

// f(broadcast(x)) = broadcast(f(x)), which is less to compute and, for a constant x, less to keep.
static Value *rewrite_broadcast_last(const Match *match) {
    const Node *node = match->root->producer;
    Value *operands[MAX_C_ARGUMENTS];
    for (int i = 0; i < node->operand_count; i++) {
        Value *x = node_input(node, i);
        operands[i] = is_static_view(x, OP_BROADCAST_TO) ? node_input(x->producer, 0) : x;
    }
    return broadcast_like(apply_like(node, operands, node->operand_count), match->root);
}

// ---- Transposes.

// Moving only axes of size 1 leaves the elements in order.
static bool keeps_order(const Type *type, const int *axes) {
    int previous = -1;
    for (int i = 0; i < type->rank; i++) {
        if (dim_surely_equal(type->dim[axes[i]], 1)) continue;
        if (axes[i] < previous) return false;
        previous = axes[i];
    }
    return true;
}

static Verdict verify_keeps_order(const Match *match) {
    if (!is_static(match->root)) return NOT_STATIC;
    int axes[JIT_MAX_RANK];
    permutation(match->root->producer, axes);
    return ACCEPT_IF(keeps_order(&operand(match)->type, axes), "it reorders elements");
}

// Merges with a transpose before it, and goes ahead of a broadcast.
static Value *transposed(Value *x, const int *order) {
    Type result = x->type;
    int rank = result.rank, axes[JIT_MAX_RANK];
    for (int i = 0; i < rank; i++) result.dim[i] = x->type.dim[axes[i] = order[i]];
    if (is_static_view(x, OP_BROADCAST_TO)) x = node_input(x->producer, 0);
    if (is_static_view(x, OP_PERMUTE_DIMS) && x->type.rank == rank) {
        int inner[JIT_MAX_RANK];
        permutation(x->producer, inner);
        for (int i = 0; i < rank; i++) axes[i] = inner[axes[i]];
        x = node_input(x->producer, 0);
    }
    Type before = result, after = result;
    int64_t listed[JIT_MAX_RANK];
    for (int i = 0, added = rank - x->type.rank; i < rank; i++)
        before.dim[i] = i < added ? dim_of(1) : x->type.dim[i - added];
    for (int i = 0; i < rank; i++) after.dim[i] = before.dim[listed[i] = axes[i]];
    bool moves = !keeps_order(&before, axes);
    x = viewed_as(OP_RESHAPE, x, moves ? &before : &after);
    if (moves) x = DO_WITH(PERMUTE_DIMS, x, INTS_ATTR("axes", listed, rank));
    return viewed_as(OP_BROADCAST_TO, x, &result);
}

static bool is_strided_view(const Value *value) {
    return is_static_view(value, OP_PERMUTE_DIMS) || is_static_view(value, OP_BROADCAST_TO);
}

static Value *rewrite_transpose(const Match *match) {
    int axes[JIT_MAX_RANK];
    permutation(match->root->producer, axes);
    return transposed(operand(match), axes);
}

// If the reshape only merges axes, its axis i is made of its operand's first[i] up to first[i + 1].
static bool only_merges(const Value *reshape, int *first) {
    const Type *from = input_type(reshape->producer, 0), *to = &reshape->type;
    for (int axis = 0, source = 0; axis < to->rank; axis++) {
        Dim size = dim_of(1);
        for (first[axis] = source; !dim_surely_equal(size, to->dim[axis]); size = dim_mul(size, from->dim[source++]))
            if (source == from->rank) return false;
    }
    first[to->rank] = from->rank;
    return true;
}

static Verdict verify_merges(const Match *match) {
    if (!is_static(match->root) || !is_static(match->at[INNER])) return NOT_STATIC;
    return ACCEPT_IF(only_merges(match->at[INNER], (int[JIT_MAX_RANK + 1]){0}), "the reshape splits an axis");
}

// PyTorch merges the batch and head axes of the keys and then transposes them, which strides cannot express. Moving the
// transpose first puts the merge next to the reshape that undoes it, so the two cancel.
static Value *rewrite_merge_last(const Match *match) {
    int first[JIT_MAX_RANK + 1] = {0}, merged[JIT_MAX_RANK], axes[JIT_MAX_RANK] = {0};
    only_merges(match->at[INNER], first);
    permutation(match->root->producer, merged);
    for (int i = 0, count = 0; i < match->root->type.rank; i++)
        for (int axis = first[merged[i]]; axis < first[merged[i] + 1]; axis++) axes[count++] = axis;
    return reshaped_like(transposed(match->at[X], axes), match->root);
}

// ---- Attention's keys and values. Reshaping a broadcast needs a copy, and so does scaling a transpose. Without these
// rules, a decoder would copy its whole cache for every token.

static bool is_repeat(const Value *value) {
    return is_static_view(value, OP_RESHAPE) && is_static_view(node_input(value->producer, 0), OP_BROADCAST_TO);
}

static bool maps_one_tensor(const Node *node) {
    for (int i = 1; i < node->operand_count; i++)
        if (input_type(node, i)->rank) return false;
    return node->op->fuses_as == ELEMENTWISE && node->operand_count;
}

// The node, with `x` for its first operand.
static Value *applied_to(const Node *node, Value *x) {
    Value *operands[MAX_C_ARGUMENTS] = {x};
    for (int i = 1; i < node->operand_count; i++) operands[i] = node_input(node, i);
    return apply_like(node, operands, node->operand_count);
}

static bool maps_repeat(const Value *value) {
    return maps_one_tensor(value->producer) && is_repeat(node_input(value->producer, 0));
}

static Value *rewrite_repeat_last(const Match *match) {
    const Value *broadcast = node_input(operand(match)->producer, 0);
    Value *smaller = applied_to(match->root->producer, node_input(broadcast->producer, 0));
    return reshaped_like(broadcast_like(smaller, broadcast), match->root);
}

// A contraction reads its right operand through any strides.
static bool maps_transpose_for_product(const Value *value) {
    if (!maps_one_tensor(value->producer) || !is_static_view(node_input(value->producer, 0), OP_PERMUTE_DIMS))
        return false;
    if (has_one_use(value) && node_is(value->uses->user, OP_RESHAPE)) value = value->uses->user->outputs;
    return has_one_use(value) && node_is(value->uses->user, OP_CONTRACT) && node_input(value->uses->user, 1) == value;
}

static Value *rewrite_transpose_last(const Match *match) {
    const Node *transpose = operand(match)->producer;
    return applied_to(transpose, applied_to(match->root->producer, node_input(transpose, 0)));
}

static bool same_dims(const Dim *a, const Dim *b, int count) {
    for (int i = 0; i < count; i++)
        if (!dim_surely_equal(a[i], b[i])) return false;
    return true;
}

static bool same_matrices(const Type *a, const Type *b) {
    return a->rank >= 2 && b->rank >= 2 && same_dims(a->dim + a->rank - 2, b->dim + b->rank - 2, 2);
}

// The operands are [batch..., rows, depth, 1] and [batch..., 1, depth, columns], as a matrix product makes them.
static Verdict verify_repeated_matrices(const Match *match) {
    if (!is_static(match->root)) return NOT_STATIC;
    const Type *left = &match->at[X]->type, *right = &match->at[INNER]->type;
    const Value *broadcast = node_input(match->at[INNER]->producer, 0);
    int batch = right->rank - 3;
    if (batch < 0 || broadcast->type.rank == JIT_MAX_RANK || !dim_surely_equal(right->dim[batch], 1) ||
        reduced_axes(match->root->producer) != bit(batch + 1))
        return REFUSE("it is not a batch of matrix products");
    if (!same_matrices(right, &broadcast->type) || !same_matrices(right, input_type(broadcast->producer, 0)))
        return REFUSE("it repeats within a matrix");
    bool same_batch = left->rank == right->rank && same_dims(left->dim, right->dim, batch);
    return ACCEPT_IF(same_batch, "the operands' batches differ");
}

// `x` reshaped to the batch axes of `matrices`, followed by the last three axes of `like`.
static Value *with_batch_of(Value *x, const Type *matrices, const Type *like) {
    Type shape = *matrices;
    memcpy(shape.dim + shape.rank - 2, like->dim + like->rank - 3, 3 * sizeof *shape.dim);
    shape.rank++;
    return viewed_as(OP_RESHAPE, x, &shape);
}

// The left operand's batch is split as the right one's was, and the contraction broadcasts.
static Value *rewrite_shared_matrices(const Match *match) {
    const Value *broadcast = node_input(match->at[INNER]->producer, 0);
    Value *left = match->at[X], *right = node_input(broadcast->producer, 0);
    left = with_batch_of(left, &broadcast->type, &left->type);
    right = with_batch_of(right, &right->type, &match->at[INNER]->type);
    return reshaped_like(formula_apply(OP_CONTRACT, VALUES(left, right), ATTRS(INT_ATTR("axis", -2))), match->root);
}

// ---- Slices.

static bool takes_all(const Type *from, const SliceRange *ranges) {
    for (int axis = 0; axis < from->rank; axis++)
        if (ranges[axis].step != 1 || !dim_surely_equal(ranges[axis].count, from->dim[axis])) return false;
    return true;
}

static Verdict verify_takes_all(const Match *match) {
    if (!is_static(match->root)) return NOT_STATIC;
    SliceRange ranges[JIT_MAX_RANK];
    slice_ranges_by_axis(match->root->producer, ranges);
    return ACCEPT_IF(takes_all(&operand(match)->type, ranges), "it drops or reorders elements");
}

// Element i of the outer slice is at inner_start + (start + i * step) * inner_step.
static Value *rewrite_slices(const Match *match) {
    int rank = match->root->type.rank;
    SliceRange inner[JIT_MAX_RANK], outer[JIT_MAX_RANK];
    Dim start[JIT_MAX_RANK], end[JIT_MAX_RANK];
    int64_t step[JIT_MAX_RANK];
    slice_ranges_by_axis(match->at[INNER]->producer, inner);
    slice_ranges_by_axis(match->root->producer, outer);
    for (int axis = 0; axis < rank; axis++) {
        SliceRange *range = &outer[axis];
        start[axis] = dim_combine(inner[axis].start, inner[axis].step, range->start);
        step[axis] = range->step = dim_surely_equal(range->count, 1) ? 1 : range->step * inner[axis].step;
        end[axis] = dim_combine(start[axis], step[axis], range->count);
        if (dim_less(end[axis], 0)) end[axis] = dim_of(-MAX_ELEMENTS - 1); // a small one would count from the back
    }
    if (takes_all(&match->at[X]->type, outer)) return match->at[X];
    return formula_apply(
        OP_SLICE, VALUES(match->at[X]),
        ATTRS(DIMS_ATTR("starts", start, rank), DIMS_ATTR("ends", end, rank), INTS_ATTR("steps", step, rank)));
}

// ---- Joins, reductions and scans with nothing to combine.

static Verdict verify_idle_parts(const Match *match) {
    if (!is_static(match->root)) return NOT_STATIC;
    const Node *node = match->root->producer;
    for (int i = 0; i < node->operand_count; i++)
        if (is_empty(node_input(node, i))) return ACCEPT;
    return ACCEPT_IF(node->operand_count == 1, "every operand adds elements");
}

static Value *rewrite_concat(const Match *match) {
    const Node *node = match->root->producer;
    ValueList parts = {0};
    for (int i = 0; i < node->operand_count; i++)
        if (!is_empty(node_input(node, i))) PUSH(match->root->producer->graph->arena, &parts, node_input(node, i));
    if (parts.count == 1) return parts.items[0];
    return apply_like(node, parts.items, parts.count);
}

static bool combines_one_element(const Value *value) {
    const Node *node = value->producer;
    if (node->op->fuses_as == SCAN) return is_static(value) && dim_surely_equal(value->type.dim[node_axis(node)], 1);
    return node->op->fuses_as == REDUCTION && keeps_count(value);
}

// A sum starts from +0, which turns -0 into +0.
static Value *rewrite_one_element(const Match *match) {
    Value *x = operand(match);
    if (match->root->producer->op->combiner == OP_ADD && dtype_in(x->type.dtype, FLOATS))
        x = plus(x, number_like(x, 0));
    return reshaped_like(x, match->root);
}

// ---- A scatter of one slice. As an update_slice, it is done in place.

static Verdict verify_one_slice(const Match *match) {
    if (!is_static(match->root)) return NOT_STATIC;
    const Node *node = match->root->producer;
    const Type *indices = input_type(node, 1);
    if (scatter_combiner(node)) return REFUSE("it combines the updates with the old elements");
    if (is_empty(match->root) || is_empty(node_input(node, 1))) return REFUSE("an operand is empty");
    return ACCEPT_IF(dim_equal(type_count(indices), indices->dim[indices->rank - 1]), "it writes several slices");
}

static Value *rewrite_to_update(const Match *match) {
    const Node *node = match->root->producer;
    int depth = (int)type_elements(input_type(node, 1));
    Type slice = match->root->type;
    Value *operands[2 + JIT_MAX_RANK] = {operand(match)};
    for (int axis = 0; axis < depth; axis++) {
        slice.dim[axis] = dim_of(1);
        operands[2 + axis] = sliced(node_input(node, 1), input_type(node, 1)->rank - 1, axis, 1, 1);
    }
    operands[1] = with_shape(node_input(node, 2), &slice);
    return formula_apply(OP_UPDATE_SLICE, operands, 2 + depth, ATTRS(BOOL_ATTR("from_end", true)));
}

#define TWICE(view) PAT(view, AS(INNER, PAT(view, ANY(X))))

static const Rule rules[] = {
    {.name = "empty-result", .pattern = WHEN(computes_nothing), .rewrite = rewrite_empty},
    {.name = "empty-reduction", .pattern = WHEN(combines_nothing), .rewrite = rewrite_to_identity},
    {.name = "view-of-uniform", .pattern = WHEN(views_uniform), .rewrite = rewrite_uniform},
    {.name = "plain-reshape", .pattern = WHEN(is_reshape_in_effect), .rewrite = rewrite_to_reshape},
    {.name = "broadcast-twice",
     .pattern = TWICE(OP_BROADCAST_TO),
     .verify = verify_both_static,
     .rewrite = rewrite_to_broadcast},
    {.name = "broadcast-last", .pattern = WHEN(maps_broadcast), .rewrite = rewrite_broadcast_last},
    {.name = "repeat-last", .pattern = WHEN(maps_repeat), .rewrite = rewrite_repeat_last},
    {.name = "transpose-last", .pattern = WHEN(maps_transpose_for_product), .rewrite = rewrite_transpose_last},
    {.name = "share-matrices",
     .pattern = PAT(OP_CONTRACT, ANY(X), AS(INNER, WHEN(is_repeat))),
     .verify = verify_repeated_matrices,
     .rewrite = rewrite_shared_matrices},
    {.name = "transpose-first", .pattern = PAT(OP_PERMUTE_DIMS, WHEN(is_strided_view)), .rewrite = rewrite_transpose},
    {.name = "idle-transpose",
     .pattern = MADE_BY(OP_PERMUTE_DIMS),
     .verify = verify_keeps_order,
     .rewrite = rewrite_to_reshape},
    {.name = "merge-last",
     .pattern = PAT(OP_PERMUTE_DIMS, AS(INNER, PAT(OP_RESHAPE, AS(X, WHEN(is_strided_view))))),
     .verify = verify_merges,
     .rewrite = rewrite_merge_last},
    {.name = "slice-twice", .pattern = TWICE(OP_SLICE), .verify = verify_both_static, .rewrite = rewrite_slices},
    {.name = "idle-slice", .pattern = MADE_BY(OP_SLICE), .verify = verify_takes_all, .rewrite = rewrite_to_reshape},
    {.name = "idle-concat", .pattern = MADE_BY(OP_CONCAT), .verify = verify_idle_parts, .rewrite = rewrite_concat},
    {.name = "scatter-one",
     .pattern = MADE_BY(OP_SCATTER_ND),
     .verify = verify_one_slice,
     .rewrite = rewrite_to_update},
    {.name = "unit-reduction", .pattern = WHEN(combines_one_element), .rewrite = rewrite_one_element},
};

const RuleSet view_rules = {rules, COUNT_OF(rules)};
