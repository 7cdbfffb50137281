// Rules about shapes: views that do nothing vanish, chains of them collapse, and empty or unit extents go.
// Each replacement is already as simple as these rules can make it, so one sweep collapses a chain of any length.
#include "jit/passes/rule_parts.h"
#include "lib/base/arithmetic.h"
#include "lib/graph/operands.h"

enum { X, INNER };

static Value *operand(const Match *match) { return node_input(match->root->producer, 0); }

static Verdict verify_static(const Match *match) {
    bool is_known = is_static(match->root) && (!match->at[INNER] || is_static(match->at[INNER]));
    return ACCEPT_IF(is_known, "a shape is not known yet");
}

static bool keeps_count(const Value *value) {
    return is_static(value) && type_elements(&value->type) == type_elements(input_type(value->producer, 0));
}

// ---- No elements. A scatter stays, to report its indices.

static bool is_empty(const Value *value) { return type_is_static(&value->type) && type_elements(&value->type) == 0; }

static bool computes_nothing(const Value *value) {
    OpClass kind = value->producer->op->fuses_as;
    return is_empty(value) && kind != OPAQUE && kind != SCATTER;
}

static Value *rewrite_empty(Graph *graph, const Match *match) {
    Tensor empty = tensor_create(graph->arena, &match->root->type);
    return graph_constant(graph, &empty);
}

static bool combines_nothing(const Value *value) {
    OpClass kind = value->producer->op->fuses_as;
    return (kind == REDUCTION || kind == CONTRACTION) && is_static(value) && is_empty(node_input(value->producer, 0));
}

static Value *rewrite_to_identity(Graph *graph, const Match *match) {
    const Op *op = match->root->producer->op;
    OpCode reduction = op->fuses_as == REDUCTION ? op->code : OP_SUM;
    return filled_like(graph, reduction_identity(reduction, match->root->type.dtype), match->root);
}

// ---- Reshapes and broadcasts.

static bool is_reshape_in_effect(const Value *value) {
    const Node *node = value->producer;
    if (!(node_is(node, OP_RESHAPE) || node_is(node, OP_BROADCAST_TO)) || !keeps_count(value)) return false;
    const Value *x = node_input(node, 0);
    return !node_is(node, OP_RESHAPE) || type_same_shape(&x->type, &value->type) ||
           (node_is(x->producer, OP_RESHAPE) && is_static(x));
}

static Value *rewrite_to_reshape(Graph *graph, const Match *match) {
    return reshaped_like(graph, operand(match), match->root);
}

static Value *rewrite_to_broadcast(Graph *graph, const Match *match) {
    return broadcast_like(graph, operand(match), match->root);
}

static bool views_uniform(const Value *value) {
    const Node *node = value->producer;
    return node->op->fuses_as == VIEW && is_static(value) && is_uniform(node_input(node, 0)) &&
           !value_constant(node_input(node, 0));
}

static Value *rewrite_uniform(Graph *graph, const Match *match) {
    return filled_like(graph, uniform_scalar(operand(match)), match->root);
}

static bool maps_broadcast(const Value *value) {
    const Node *node = value->producer;
    for (int i = 0; node->op->fuses_as == ELEMENTWISE && i < node->operand_count; i++)
        if (node_is(node_input(node, i)->producer, OP_BROADCAST_TO) && is_static(node_input(node, i)))
            return is_static(value);
    return false;
}

// f(broadcast(x)) = broadcast(f(x)), which is less to compute and, for a constant x, less to keep.
static Value *rewrite_broadcast_last(Graph *graph, const Match *match) {
    const Node *node = match->root->producer;
    Value *operands[MAX_C_ARGUMENTS];
    for (int i = 0; i < node->operand_count; i++) {
        Value *x = node_input(node, i);
        operands[i] = node_is(x->producer, OP_BROADCAST_TO) && is_static(x) ? node_input(x->producer, 0) : x;
    }
    Node *smaller = graph_add(graph, node->op, operands, node->operand_count, node->attrs, node->op->attr_count);
    return broadcast_like(graph, first_output(smaller), match->root);
}

// ---- Transposes.

// Moving only axes of size 1 leaves the elements in order.
static bool keeps_order(const Type *type, const int *axes) {
    int previous = -1;
    for (int i = 0; i < type->rank; i++) {
        if (type->dim[axes[i]] == 1) continue;
        if (axes[i] < previous) return false;
        previous = axes[i];
    }
    return true;
}

static Verdict verify_keeps_order(const Match *match) {
    if (!is_static(match->root)) return verify_static(match);
    int axes[JIT_MAX_RANK];
    permutation(match->root->producer, axes);
    return ACCEPT_IF(keeps_order(&operand(match)->type, axes), "it reorders elements");
}

static Value *rewrite_transposes(Graph *graph, const Match *match) {
    Value *x = match->at[X];
    int inner[JIT_MAX_RANK], both[JIT_MAX_RANK];
    int64_t axes[JIT_MAX_RANK];
    permutation(match->at[INNER]->producer, inner);
    permutation(match->root->producer, both);
    for (int i = 0; i < x->type.rank; i++) axes[i] = both[i] = inner[both[i]];
    if (keeps_order(&x->type, both)) return reshaped_like(graph, x, match->root);
    return APPLY_WITH(graph, OP_PERMUTE_DIMS, VALUES(x), ATTRS(INTS_ATTR("axes", axes, x->type.rank)));
}

// ---- Slices.

static bool takes_all(const Type *from, const Type *to, const int64_t *step) {
    for (int axis = 0; axis < to->rank; axis++)
        if (step[axis] != 1) return false;
    return type_same_shape(from, to);
}

static Verdict verify_takes_all(const Match *match) {
    if (!is_static(match->root)) return verify_static(match);
    int64_t start[JIT_MAX_RANK], step[JIT_MAX_RANK];
    slice_ranges(match->root->producer, start, step);
    return ACCEPT_IF(takes_all(&operand(match)->type, &match->root->type, step), "it drops or reorders elements");
}

// Element i of the outer slice is at inner_start + (start + i * step) * inner_step.
static Value *rewrite_slices(Graph *graph, const Match *match) {
    const Type *to = &match->root->type;
    int64_t inner_start[JIT_MAX_RANK], inner_step[JIT_MAX_RANK];
    int64_t start[JIT_MAX_RANK], step[JIT_MAX_RANK], end[JIT_MAX_RANK];
    slice_ranges(match->at[INNER]->producer, inner_start, inner_step);
    slice_ranges(match->root->producer, start, step);
    for (int axis = 0; axis < to->rank; axis++) {
        start[axis] = inner_start[axis] + start[axis] * inner_step[axis];
        step[axis] = to->dim[axis] > 1 ? step[axis] * inner_step[axis] : 1;
        end[axis] = start[axis] + to->dim[axis] * step[axis];
        if (end[axis] < 0) end[axis] = -MAX_ELEMENTS - 1; // a small negative end would count from the back
    }
    if (takes_all(&match->at[X]->type, to, step)) return match->at[X];
    return APPLY_WITH(graph, OP_SLICE, VALUES(match->at[X]),
                      ATTRS(INTS_ATTR("starts", start, to->rank), INTS_ATTR("ends", end, to->rank),
                            INTS_ATTR("steps", step, to->rank)));
}

// ---- Joins, reductions and scans with nothing to combine.

static Verdict verify_idle_parts(const Match *match) {
    if (!is_static(match->root)) return verify_static(match);
    const Node *node = match->root->producer;
    for (int i = 0; i < node->operand_count; i++)
        if (is_empty(node_input(node, i))) return ACCEPT;
    return ACCEPT_IF(node->operand_count == 1, "every operand adds elements");
}

static Value *rewrite_concat(Graph *graph, const Match *match) {
    const Node *node = match->root->producer;
    ValueList parts = {0};
    for (int i = 0; i < node->operand_count; i++)
        if (!is_empty(node_input(node, i))) PUSH(graph->arena, &parts, node_input(node, i));
    if (parts.count == 1) return parts.items[0];
    return first_output(graph_add(graph, node->op, parts.items, parts.count, node->attrs, node->op->attr_count));
}

static bool combines_one_element(const Value *value) {
    const Node *node = value->producer;
    if (node->op->fuses_as == SCAN) return is_static(value) && value->type.dim[node_axis(node)] == 1;
    return node->op->fuses_as == REDUCTION && keeps_count(value);
}

// A sum starts from +0, which turns -0 into +0.
static Value *rewrite_one_element(Graph *graph, const Match *match) {
    Value *x = operand(match);
    if (match->root->producer->op->combiner == OP_ADD && dtype_in(x->type.dtype, FLOATS))
        x = APPLY(graph, OP_ADD, x, graph_number(graph, x->type.dtype, 0));
    return reshaped_like(graph, x, match->root);
}

#define TWICE(view) PAT(view, AS(INNER, PAT(view, ANY(X))))

static const Rule rules[] = {
    {.name = "empty-result", .pattern = WHEN(computes_nothing), .rewrite = rewrite_empty},
    {.name = "empty-reduction", .pattern = WHEN(combines_nothing), .rewrite = rewrite_to_identity},
    {.name = "view-of-uniform", .pattern = WHEN(views_uniform), .rewrite = rewrite_uniform},
    {.name = "plain-reshape", .pattern = WHEN(is_reshape_in_effect), .rewrite = rewrite_to_reshape},
    {.name = "broadcast-twice",
     .pattern = TWICE(OP_BROADCAST_TO),
     .verify = verify_static,
     .rewrite = rewrite_to_broadcast},
    {.name = "broadcast-last", .pattern = WHEN(maps_broadcast), .rewrite = rewrite_broadcast_last},
    {.name = "transpose-twice",
     .pattern = TWICE(OP_PERMUTE_DIMS),
     .verify = verify_static,
     .rewrite = rewrite_transposes},
    {.name = "idle-transpose",
     .pattern = MADE_BY(OP_PERMUTE_DIMS),
     .verify = verify_keeps_order,
     .rewrite = rewrite_to_reshape},
    {.name = "slice-twice", .pattern = TWICE(OP_SLICE), .verify = verify_static, .rewrite = rewrite_slices},
    {.name = "idle-slice", .pattern = MADE_BY(OP_SLICE), .verify = verify_takes_all, .rewrite = rewrite_to_reshape},
    {.name = "idle-concat", .pattern = MADE_BY(OP_CONCAT), .verify = verify_idle_parts, .rewrite = rewrite_concat},
    {.name = "unit-reduction", .pattern = WHEN(combines_one_element), .rewrite = rewrite_one_element},
};

const RuleSet view_rules = {rules, COUNT_OF(rules)};
